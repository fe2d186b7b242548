# shellcheck shell=sh
# Compression speed, on a line that is redrawn with carriage returns.
runs zstd -b3 -i0 numbers.txt
seq 1 1000000 | has_file numbers.txt
change_cpu_speed
takes_harmless_edits
figure() { cat stdout stderr | tr '\r' '\n' | awk '/MB\/s, .*MB\/s/ { print $(NF - 1) }'; }
