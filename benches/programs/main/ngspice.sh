# shellcheck shell=sh
# The rise time of an RC filter, with three times the resistance.
runs ngspice -b filter.cir
has_file filter.cir << 'END'
RC filter
V1 in 0 PULSE(0 1 0 1u 1u 20m 40m)
R1 in out 1k
C1 out 0 1u
.control
tran 0.2u 20m
meas tran rise TRIG v(out) VAL=0.1 RISE=1 TARG v(out) VAL=0.9 RISE=1
quit
.endc
.end
END
change_file filter.cir 's/out 1k/out 3k/'
figure() { awk '$1 == "rise" { print $3 }' stdout; }
