/* steps WORKLOAD SECONDS: repeats a short, even step, and prints how long each took, for cost.py. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MOST_STEPS = 1 << 22 };
static int there[2], back[2];
static pthread_barrier_t end;
static long length;

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void compute(void) {
    double value = 1;
    for (int i = 0; i < 10000; i++) {
        value = value * 0.999 + 1;
        __asm__ volatile("" : "+x"(value));
    }
}

static void *echo(void *nothing) {
    for (char byte; read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1;) continue;
    return nothing;
}

static void exchange(void) {
    for (char byte = 0, turn = 0; turn < 8; turn++)
        if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1) exit(1);
}

/* Prints one line. */
static void *repeat(void *step) {
    int *times = calloc(MOST_STEPS, sizeof *times), count = 0;
    for (long start = now(), before = start; before - start < length && count < MOST_STEPS;) {
        ((void (*)(void))step)();
        times[count] = now() - before;
        before += times[count++];
    }
    pthread_barrier_wait(&end);
    flockfile(stdout);
    for (int i = 0; i < count; i++) printf("%d ", times[i]);
    puts("");
    funlockfile(stdout);
    return NULL;
}

int main(int argc, char **argv) {
    cpu_set_t cores;
    if (argc != 3 || sched_getaffinity(0, sizeof cores, &cores)) return 2;
    length = atof(argv[2]) * 1e9;
    int count = strcmp(argv[1], "all") == 0 ? CPU_COUNT(&cores) : 1;
    pthread_t threads[count];
    pthread_barrier_init(&end, NULL, count);
    int is_late = strcmp(argv[1], "late") == 0;
    if (is_late || strcmp(argv[1], "switch") == 0) {
        for (long start = now(); is_late && now() - start < length / 10;) compute();
        /* On one core, each step takes as long as the others. */
        CPU_ZERO(&cores);
        CPU_SET(sched_getcpu(), &cores);
        if (sched_setaffinity(0, sizeof cores, &cores) || pipe(there) || pipe(back)) return 1;
        pthread_create(threads, NULL, echo, NULL);
        repeat(exchange);
        return 0;
    }
    for (int i = 1; i < count; i++) pthread_create(&threads[i], NULL, repeat, compute);
    repeat(compute);
    for (int i = 1; i < count; i++) pthread_join(threads[i], NULL);
}
