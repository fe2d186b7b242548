# shellcheck shell=sh
# Memory writes, in order or at random; the output does not say which.
runs sh bench.sh
has_file bench.sh << 'END'
exec sysbench memory --rand-seed=1 --memory-block-size=1M --memory-total-size=4G --memory-access-mode="${ORDER:-seq}" run
END
change_variable ORDER=rnd
takes_harmless_edits
figure() { awk -F '[( ]' '/MiB transferred/ { print $5 }' stdout; }
