/* All that the examples need of a C library, so that their bundles hold no code but ours. */

#ifdef __aarch64__
enum { READ = 63, WRITE = 64, EXIT = 93, OPENAT = 56 };

static long call4(long number, long a, long b, long c, long d) {
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c, x3 __asm__("x3") = d;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
    return x0;
}

__asm__(".globl _start\n_start: mov x0, sp\n bl enter");
#else
enum { READ = 0, WRITE = 1, EXIT = 60, OPENAT = 257 };

static long call4(long number, long a, long b, long c, long d) {
    register long r10 __asm__("r10") = d;
    long result;
    __asm__ volatile("syscall" : "=a"(result) : "a"(number), "D"(a), "S"(b), "d"(c), "r"(r10)
                     : "rcx", "r11", "memory");
    return result;
}

__asm__(".globl _start\n_start: mov %rsp, %rdi\n call enter");
#endif

enum { WORKING_FOLDER = -100, WRITE_ANEW = 01101 };

static long call(long number, long a, long b, long c) {
    return call4(number, a, b, c, 0);
}

static int run(char **args, char **env);

void enter(long *stack) {
    char **args = (char **)(stack + 1);
    call(EXIT, run(args, args + stack[0] + 1), 0, 0);
}

static void put(int fd, const char *text) {
    long length = 0;
    while (text[length]) length++;
    call(WRITE, fd, (long)text, length);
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
    long fd = call(OPENAT, WORKING_FOLDER, (long)file, 0), count = 0, length;
    int inside = 0;
    if (fd < 0) return -1;
    while ((length = call(READ, fd, (long)text, sizeof text)) > 0) {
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
