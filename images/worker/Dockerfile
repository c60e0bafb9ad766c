# orch and Dask, for a cluster's scheduler and workers. Built by ../build-worker, which lays the environment out on
# the host, so BASE needs no pip and no network.
ARG BASE
FROM ${BASE}

USER 10001
ENV PATH=/opt/orch/bin:$PATH HOME=/tmp
COPY environment /opt/orch
