# shellcheck shell=sh
# Random 3-SAT, which takes fewer conflicts to refute with a few variables fixed. The exit status is its answer.
runs sh -c 'minisat random.cnf answer.txt; test $? = 20'
awk 'function draw() { return state = state * 16807 % 2147483647 }
BEGIN {
    state = 1
    print "p cnf 220 1000"
    for (clause = 1; clause <= 1000; clause++) {
        for (i = 1; i <= 3; i++) printf "%d ", (draw() % 220 + 1) * (draw() % 2 ? 1 : -1)
        print 0
    }
}' | has_file random.cnf
change_file random.cnf '2,6s/ .*/ 0/'
figure() { awk '/^conflicts/ { print $3 }' stdout; }
