"""The code that runs inside the sandbox.

It runs in the agent's interpreter, so it keeps to Python 3.9 and the standard library. It is sent down the stream and
loaded as `_orch_worker`, so its imports are relative and the agent may have an `orchestrator` of its own.

One *supervisor* per sandbox owns the stream and never imports the agent. It forks a *worker* for each lease, which
does, and a *helper* for each piece of a kind that has to run next to its files.
"""
