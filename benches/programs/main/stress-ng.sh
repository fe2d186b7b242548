# shellcheck shell=sh
# Operations in one second, on lines that begin with a process id.
runs stress-ng --job cpu.job
has_file cpu.job << 'END'
metrics-brief
timeout 1s
seed 1
cpu 1
cpu-method fft
cpu-load 100
END
change_file cpu.job 's/cpu-load 100/cpu-load 20/'
figure() { cat stdout stderr | awk '$4 == "cpu" { print $5 }'; }
