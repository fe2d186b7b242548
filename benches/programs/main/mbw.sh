# shellcheck shell=sh
# Memory bandwidth, in the manner of STREAM.
runs mbw -n 10 -t 1 128
change_cpu_speed
takes_harmless_edits
figure() { awk '/^AVG/ { print $(NF - 1) }' stdout; }
