# shellcheck shell=sh
# Throughput over loopback to the run's own server, in large or small writes.
runs sh bench.sh
# It always sleeps once, so that the bundle holds sleep however soon the server was ready.
has_file bench.sh << 'END'
set -e
iperf3 --server --bind 127.0.0.1 --one-off --forceflush > server.log &
until sleep 0.05 && grep -qs listening server.log; do kill -0 $!; done
iperf3 --client 127.0.0.1 --time 1 --format m --length "${BLOCK:-128K}" || kill $!
wait $!
END
change_variable BLOCK=1K
figure() { awk '/receiver/ { print $7 }' stdout; }
