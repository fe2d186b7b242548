# shellcheck shell=sh
# A knapsack with five limits, by branch and cut, with a third of the room.
runs cbc knapsack.lp randomCbcSeed 1 solve solution solution.txt
awk 'function draw() { state = state * 16807 % 2147483647; return state % 90 + 10 }
function terms(    i) { for (i = 1; i <= 40; i++) printf " + %d x%d", draw(), i }
BEGIN {
    state = 1
    printf "Maximize\n value:"; terms(); print "\nSubject To"
    for (limit = 1; limit <= 5; limit++) { printf " limit%d:", limit; terms(); print " <= 900" }
    print "Binary"; for (i = 1; i <= 40; i++) print " x" i; print "End"
}' | has_file knapsack.lp
change_file knapsack.lp 's/<= 900/<= 300/'
figure() { awk '/^Objective value/ { print $3 }' stdout; }
