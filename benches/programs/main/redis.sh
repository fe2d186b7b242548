# shellcheck shell=sh
# Requests per second against the run's own server, with and without pipelining.
from_conda
runs sh bench.sh
# It always sleeps once, so that the bundle holds sleep however soon the server was ready.
has_file bench.sh << 'END'
set -e
redis-server --bind 127.0.0.1 --port 7777 --save '' > server.log &
trap 'kill $!; wait' EXIT
until sleep 0.05 && redis-cli -p 7777 ping > /dev/null 2>&1; do kill -0 $!; done
redis-benchmark -p 7777 -q -t set,get -n 100000 -c 10 -P "${PIPELINE:-32}"
END
change_variable PIPELINE=2
figure() { tr '\r' '\n' < stdout | awk '/GET: .* requests per second/ { print $2 }'; }
