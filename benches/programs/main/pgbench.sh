# shellcheck shell=sh
# Transactions in one second against the run's own PostgreSQL, whose planner loses the use of indexes.
from_conda
runs sh bench.sh
has_file bench.sh << 'END'
set -e
export PGDATA="$(mktemp -d)" PGHOST=127.0.0.1 PGPORT=7778 PGDATABASE=postgres
trap 'pg_ctl -s stop; rm -r "$PGDATA"' EXIT
initdb --no-sync --auth=trust > /dev/null
pg_ctl -s -l server.log -o "-h $PGHOST -k '' -c fsync=off" start
pgbench -i -q
pgbench --select-only --random-seed=1 -T 1
END
change_variable 'PGOPTIONS=-c enable_indexscan=off -c enable_bitmapscan=off'
figure() { awk '/^tps/ { print $3 }' stdout; }
