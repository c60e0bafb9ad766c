"""The code that runs inside the sandbox.

It must run in the agent's own interpreter, next to the agent's own libraries, where orch is not installed and nothing
may be. So it keeps to Python 3.9 and the standard library. It is sent down the stream and loaded as `_orch_worker`, so
its imports are relative and the agent may have an `orchestrator` of its own.

Starting a sandbox is slow and forking is quick, so one sandbox serves many leases, with three sorts of process:

- The *supervisor* (`supervisor`, `children`, `relay`) owns the stream. It never imports the repo's code, so each of its
  children starts clean.
- A *worker* (`worker`) serves one lease. It loads `tools` and `agents`, with the adapters of their `frameworks`, and
  its `taps` record the agent's calls.
- A *helper* (`helper`) runs the part of a world kind that has to be next to its files.
"""
