#!/usr/bin/env bash
# Makes a cluster at the first start, from the variables that the official postgres image reads.
set -Eeo pipefail

case "${1:-}" in -*) set -- postgres "$@" ;; esac
[ "${1:-}" = postgres ] || exec "$@"

if [ "$(id -u)" = 0 ]; then
  install -d -o postgres -g postgres -m 700 "$PGDATA"
  install -d -o postgres -g postgres -m 3777 /var/run/postgresql
  find "$PGDATA" ! -user postgres -exec chown postgres: {} +
  HOME=/var/lib/postgresql exec setpriv --reuid postgres --regid postgres --init-groups "$0" "$@"
fi

export POSTGRES_USER=${POSTGRES_USER:-postgres}
export POSTGRES_DB=${POSTGRES_DB:-$POSTGRES_USER}

sql() { PGHOST= PGHOSTADDR= psql --no-psqlrc --no-password -v ON_ERROR_STOP=1 --username "$POSTGRES_USER" "$@"; }

make_cluster() {
  if [ -z "${POSTGRES_PASSWORD:-}" ] && [ "${POSTGRES_HOST_AUTH_METHOD:-}" != trust ]; then
    echo "Set POSTGRES_PASSWORD, or POSTGRES_HOST_AUTH_METHOD=trust to let anyone in." >&2
    exit 1
  fi
  # POSTGRES_INITDB_ARGS may hold quoted words.
  eval "initdb --username \"\$POSTGRES_USER\" ${POSTGRES_PASSWORD:+--pwfile <(printenv POSTGRES_PASSWORD)} ${POSTGRES_INITDB_ARGS:-}"
  echo "host all all all ${POSTGRES_HOST_AUTH_METHOD:-scram-sha-256}" >>"$PGDATA/pg_hba.conf"
}

run_init_files() {
  local file
  for file in /docker-entrypoint-initdb.d/*; do
    case "$file" in
      *.sh) if [ -x "$file" ]; then "$file"; else . "$file"; fi ;;
      *.sql) sql --dbname "$POSTGRES_DB" --file "$file" ;;
      *.sql.gz) gunzip -c "$file" | sql --dbname "$POSTGRES_DB" ;;
    esac
  done
}

if [ ! -s "$PGDATA/PG_VERSION" ]; then
  make_cluster
  if [ "$POSTGRES_DB" != postgres ] || [ -n "$(ls /docker-entrypoint-initdb.d)" ]; then
    export PGPASSWORD=${POSTGRES_PASSWORD:-}
    # No TCP yet, so that a client which waits for the port never sees half a database.
    pg_ctl --wait -o "$(printf '%q ' "${@:2}" -c listen_addresses= -p 5432)" start
    sql --dbname postgres -v name="$POSTGRES_DB" <<'SQL'
SELECT format('CREATE DATABASE %I', :'name') WHERE NOT EXISTS (SELECT FROM pg_database WHERE datname = :'name') \gexec
SQL
    run_init_files
    pg_ctl --wait --mode fast stop
    unset PGPASSWORD
  fi
fi

exec "$@"
