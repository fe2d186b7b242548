# shellcheck shell=sh
# LZMA ratings, in a table whose units stand in its header.
runs 7z b 1 -md18 -mmt1 -mtic=26
change_cpu_speed
figure() { awk '/^Tot:/ { print $NF }' stdout; }
