"""Trials on a Dask cluster.

On the caller, `archive` packs the run, `workers` admits each Dask worker, and `dispatch` deals the trials out over a
`connection`. On each worker, `relay` starts a `runner`, a process of its own that opens a `worker_testbed` from the
archive and runs the trials in it.
"""
