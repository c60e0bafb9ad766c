"""Measures orch's verdicts against generated cases whose truth is known. See docs/verdicts.md.

The data flows one way: `apps` draws a schema with its tools, `scenarios` draws tasks for those tools, `agents` draws
right and wrong ways to do each task, `repos` writes them out, `running` asks orch, and `figures` counts.

Nothing here imports orch, so a fault in the grader cannot also be a fault in the answer key.
"""
