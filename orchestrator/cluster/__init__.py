"""Trials on a Dask cluster.

On the caller, `parcel` packs the run and `dispatch` deals its trials out over a `connection`. On each worker, `door`
starts a `station`, a process of its own that opens a `site` from the parcel and runs them.
"""
