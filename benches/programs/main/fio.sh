# shellcheck shell=sh
# Random reads, with histograms whose lines come and go. The change limits their rate.
runs fio reads.fio
has_file reads.fio << 'END'
[reads]
rw=randread
size=4m
io_size=200m
randseed=1
invalidate=0
unlink=1
rate_iops=0
END
change_file reads.fio 's/rate_iops=0/rate_iops=50000/'
takes_harmless_edits
figure() { sed -n 's/.*run=\([0-9]*\)-.*/\1/p' stdout; }
