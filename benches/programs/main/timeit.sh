# shellcheck shell=sh
# One line, whose unit follows the size of the time. The change traces every allocation.
runs python3 -m timeit -n 80 -r 5 '[str(i) for i in range(10000)]'
change_variable PYTHONTRACEMALLOC=1
takes_harmless_edits
figure() { awk '/best of/ { print $6 * ($7 == "usec" ? 1 : 1000) }' stdout; }
