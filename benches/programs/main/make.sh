# shellcheck shell=sh
# A parallel build, whose lines come in any order, and a run of what it built.
runs make -j2
has_file Makefile << 'END'
CFLAGS = -O2 -g
result.txt: sum
	./sum > $@
sum: sum.o term.o limit.o
END
has_file sum.c << 'END'
#include <stdio.h>
int term(int), limit(void);
int main(void) {
    long sum = 0;
    for (int i = 0; i < limit(); i++) sum += term(i);
    printf("%ld\n", sum);
}
END
echo 'int term(int i) { return i * i; }' | has_file term.c
echo 'int limit(void) { return 100; }' | has_file limit.c
change_file limit.c 's/100/200/'
figure() { cat project/result.txt; }
