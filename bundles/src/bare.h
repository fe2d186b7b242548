/* All that the examples need of a C library, so that their bundles hold no code but ours. */

static long call(long number, long a, long b, long c) {
    long result;
    __asm__ volatile("syscall" : "=a"(result) : "a"(number), "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
    return result;
}

static int run(char **args, char **env);

__asm__(".globl _start\n_start: mov %rsp, %rdi\n call enter");

void enter(long *stack) {
    char **args = (char **)(stack + 1);
    call(60, run(args, args + stack[0] + 1), 0, 0);
}

static void put(int fd, const char *text) {
    long length = 0;
    while (text[length]) length++;
    call(1, fd, (long)text, length);
}

/* With leading zeroes up to `width`. */
static void put_number(int fd, long number, int width) {
    char digits[24] = {0}, *first = digits + 23;
    do *--first = '0' + number % 10;
    while ((number /= 10) | (--width > 0));
    put(fd, first);
}

/* Reads every whole number in a file, and returns how many there are; -1 if it cannot be opened. */
static long read_numbers(const char *file, long *numbers, long most) {
    static char text[1 << 16];
    long fd = call(2, (long)file, 0, 0), count = 0, length;
    int inside = 0;
    if (fd < 0) return -1;
    while ((length = call(0, fd, (long)text, sizeof text)) > 0) {
        for (long at = 0; at < length; at++) {
            int is_digit = text[at] >= '0' && text[at] <= '9';
            if (is_digit && !inside && count == most) return count;
            if (is_digit && !inside) numbers[count++] = 0;
            if (is_digit) numbers[count - 1] = numbers[count - 1] * 10 + text[at] - '0';
            inside = is_digit;
        }
    }
    return count;
}
