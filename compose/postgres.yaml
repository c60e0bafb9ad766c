# A Postgres server for orch runs to share. It trades durability for speed, so keep nothing else in it.
services:
  postgres:
    image: ${ORCH_POSTGRES_IMAGE:-postgres:17}
    # With orch's library preloaded, each database can have a clock of its own. `make install` builds the library.
    entrypoint:
      - sh
      - -c
      - 'export LD_PRELOAD=$$(ls /orch-clock/orch-clock-$$(uname -m).so); exec docker-entrypoint.sh "$$@"'
      - sh
    volumes:
      - ../orchestrator/sandbox/clock:/orch-clock:ro,z
    command: >-
      postgres -c fsync=off -c synchronous_commit=off -c full_page_writes=off
      -c wal_level=minimal -c max_wal_senders=0 -c max_wal_size=256MB -c max_connections=500
    environment:
      POSTGRES_USER: orch
      POSTGRES_PASSWORD: ${ORCH_POSTGRES_PASSWORD:-orch}
      PGDATA: /var/lib/postgresql/data/orch
    ports:
      - "127.0.0.1:${ORCH_POSTGRES_PORT:-54329}:5432"
    tmpfs:
      - /var/lib/postgresql/data:mode=1777
    shm_size: 256mb
    healthcheck:
      # Over TCP: while the image sets itself up, a server that is about to stop answers on the Unix socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=orch]
      interval: 1s
      timeout: 5s
      retries: 60
