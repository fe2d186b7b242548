# shellcheck shell=sh
# A curve fit, with a dated log and a plot, to data that decay three times as fast.
runs gnuplot fit.gp
has_file fit.gp << 'END'
true_rate = 0.5
set samples 20000
set table "decay.dat"
plot [0:4] 5 * exp(-true_rate * x) + 0.1 * rand(0) - 0.05
unset table
height = 1; rate = 1
fit height * exp(-rate * x) "decay.dat" via height, rate
set terminal svg
set output "decay.svg"
set samples 100
plot "decay.dat" every 200, height * exp(-rate * x)
END
change_file fit.gp 's/true_rate = 0.5/true_rate = 1.5/'
figure() { awk '$1 == "rate" && $2 == "=" { print $3 }' project/fit.log; }
