/* Sorts the numbers in a file by insertion or by merging, and counts the comparisons. */

#include "bare.h"

enum { MOST = 100000 };

static long numbers[MOST], spare[MOST], comparisons;

static int is_less(long a, long b) {
    comparisons++;
    return a < b;
}

static void insertion_sort(long count) {
    for (long next = 1; next < count; next++) {
        long moving = numbers[next], at = next;
        for (; at > 0 && is_less(moving, numbers[at - 1]); at--) numbers[at] = numbers[at - 1];
        numbers[at] = moving;
    }
}

static void merge_sort(long from, long to) {
    long middle = (from + to) / 2, left = from, right = middle;
    if (to - from < 2) return;
    merge_sort(from, middle);
    merge_sort(middle, to);
    for (long at = from; at < to; at++) {
        int takes_right = left == middle || (right < to && is_less(numbers[right], numbers[left]));
        spare[at] = numbers[takes_right ? right++ : left++];
    }
    for (long at = from; at < to; at++) numbers[at] = spare[at];
}

static int run(char **args, char **env) {
    long count = args[1] && args[2] ? read_numbers(args[2], numbers, MOST) : -1;
    (void)env;
    if (count < 0) {
        put(2, "usage: sort insertion|merge FILE\n");
        return 2;
    }
    if (args[1][0] == 'i') insertion_sort(count);
    else merge_sort(0, count);
    put(1, "comparisons ");
    put_number(1, comparisons, 1);
    put(1, "\n");
    return 0;
}
