# shellcheck shell=sh
# The largest eigenvalue of a random matrix, beside tic and toc, and saved under a dated header.
runs octave-cli --no-history spectrum.m
has_file spectrum.m << 'END'
randn("state", 1);
spread = 1;
tic;
A = spread * randn(400);
largest = max(eig(A + A'))
toc
save spectrum.txt largest
END
change_file spectrum.m 's/spread = 1/spread = 3/'
figure() { awk '$1 == "largest" { print $3 }' stdout; }
