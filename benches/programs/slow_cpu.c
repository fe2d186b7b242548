/* Preloaded, this takes four fifths of a single thread's time, as a slower CPU would.
 * It is the change for benchmarks that echo every setting that alters their speed. */
#include <signal.h>
#include <stddef.h>
#include <time.h>

enum { WORK_NS = 500000, WASTE_NS = 4 * WORK_NS };

static timer_t timer;

static long long now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void interrupt_soon(void) {
    struct itimerspec once = {.it_value = {.tv_nsec = WORK_NS}};
    timer_settime(timer, 0, &once, NULL);
}

static void waste_time(int signal) {
    (void)signal;
    long long until = now_ns() + WASTE_NS;
    while (now_ns() < until) {
    }
    interrupt_soon();
}

/* Benchmarks use SIGALRM themselves, so this timer has a signal of its own. */
__attribute__((constructor)) static void start(void) {
    struct sigaction action = {.sa_handler = waste_time, .sa_flags = SA_RESTART};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMAX};
    sigaction(SIGRTMAX, &action, NULL);
    timer_create(CLOCK_MONOTONIC, &event, &timer);
    interrupt_soon();
}
