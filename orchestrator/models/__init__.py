"""Everything that talks to a model, or answers as one.

In a trial, the agent's SDK reaches the `gateway` in place of its provider. The answers come from a `script`, from
a `replay` or from the `live` provider. orch's own requests, for the simulated user, the judge and `orch draft`, are
made by the `client`. Only the classes in `protocols`, and those of plugins, know the API of any provider.
"""
