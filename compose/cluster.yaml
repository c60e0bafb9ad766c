# A Dask scheduler with workers, for `orch run --scheduler`. Whoever reaches its port can run any code on the workers.
x-dask: &dask
  image: ${ORCH_WORKER_IMAGE:-orch-worker:local}
  user: "10001"
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges]
  tmpfs:
    - /tmp:exec,mode=1777

services:
  scheduler:
    <<: *dask
    # Dask serves HTTP even with no dashboard, so that is kept to the container's own loopback.
    command: python -m dask scheduler --port 8786 --no-dashboard --dashboard-address 127.0.0.1:0
    ports:
      - "127.0.0.1:${ORCH_SCHEDULER_PORT:-8786}:8786"

  worker:
    <<: *dask
    command: >-
      python -m dask worker tcp://scheduler:8786 --nthreads ${ORCH_WORKER_THREADS:-2}
      --no-dashboard --dashboard-address 127.0.0.1:0
    depends_on: [scheduler]
    scale: 2
    environment:
      ORCH_SANDBOX: local
      # With no value here, each is passed on if the shell that starts the cluster has it.
      OPENAI_API_KEY:
      ANTHROPIC_API_KEY:
      ORCH_POSTGRES_URL: ${ORCH_WORKER_POSTGRES_URL:-}
