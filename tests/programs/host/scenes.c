/* Small programs whose host samples have a known answer. */
#define _GNU_SOURCE
#include "../opencl_common.h"
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define OWN __attribute__((noinline)) static void

static cl_command_queue queue;

static void use_device(void) {
    launch(queue, tick, NULL, NULL);
    CHECK(clFinish(queue));
}

OWN exposed(void) { CHECK(usleep(300000)); }

OWN hidden(cl_event event) {
    for (cl_int state = CL_QUEUED; state != CL_COMPLETE; usleep(20000))
        CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL));
}

/* Sleeps while a kernel runs, most of which is one built-in function, and then while none does. */
static void behind_kernel(void) {
    const char *source = "kernel void powers(global float *x, int n) {"
                         "  float sum = 1;"
                         "  for (int i = 0; i < n; i++) sum = pow(sum + 1.5f, *x + 0.7f);"
                         "  *x = sum < 0;"
                         "}";
    program = CHECKED(clCreateProgramWithSource(context, 1, &source, NULL, &status));
    CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
    cl_kernel powers = new_kernel("powers");
    for (cl_int steps = 1 << 20, is_long = 0; !is_long; steps *= 2) {
        cl_event event;
        CHECK(clSetKernelArg(powers, 1, sizeof steps, &steps));
        clock_t start = clock();
        launch(queue, powers, NULL, &event);
        hidden(event);
        is_long = steps > 1 << 20 && clock() - start > CLOCKS_PER_SEC / 4;
    }
    exposed();
    use_device();
}

/* Like reading from the page cache, this never blocks. */
OWN slurp(void) {
    static char room[1 << 20];
    int zeros = open("/dev/zero", O_RDONLY);
    for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC * 3 / 10;)
        CHECK(read(zeros, room, sizeof room) < 0);
}

static void reads(void) {
    slurp();
    use_device();
}

static void sleeps(void) {
    exposed();
    use_device();
}

static int there[2], back[2];

static void *echo(void *nothing) {
    for (char byte; read(there[0], &byte, 1) == 1;) CHECK(write(back[1], &byte, 1) != 1);
    return nothing;
}

/* About five turns on the core in a millisecond. */
OWN exchange(void) {
    char byte = 0;
    for (int turn = 0; turn < 150; turn++) {
        for (uint64_t start = now_ns(); now_ns() - start < 200000;) continue;
        CHECK(write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1);
    }
}

OWN after_waking(void) {
    for (uint64_t start = now_ns(); now_ns() - start < 60000;) continue;
}

static void stay_on_one_core(void) {
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    CHECK(sched_setaffinity(0, sizeof one, &one));
}

/* Sleeps, and then takes turns on one core, as ranks do that wait in MPI. */
static void switches(void) {
    stay_on_one_core();
    pthread_t other;
    CHECK(pipe(there) || pipe(back) || pthread_create(&other, NULL, echo, NULL));
    for (int round = 0; round < 60; round++) {
        CHECK(usleep(30000));
        after_waking();
        exchange();
    }
    use_device();
}

static volatile int is_over;

static void *hog(void *nothing) {
    while (!is_over) continue;
    return nothing;
}

static uint64_t cpu_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

OWN crunch(void) {
    for (uint64_t start = cpu_ns(); cpu_ns() - start < 20000000;)
        for (volatile int i = 0; i < 100000; i++) continue;
}

OWN give_way(void) {
    for (uint64_t start = now_ns(), count = 0; now_ns() - start < 40000000 || count < 8; count++)
        sched_yield();
}

/* Yields and computes in turn, on a core that another thread wants too. Prints the time of each. */
static void yields(void) {
    stay_on_one_core();
    pthread_t other;
    CHECK(pthread_create(&other, NULL, hog, NULL));
    uint64_t yielding = 0, start = now_ns();
    while (now_ns() - start < 5000000000) {
        uint64_t before = now_ns();
        give_way();
        yielding += now_ns() - before;
        crunch();
    }
    printf("%lu\n%lu\n", yielding, now_ns() - start - yielding);
    is_over = 1;
    use_device();
}

/* Is stopped as it computes, as by a debugger. */
static void stopped(void) {
    pid_t self = getpid(), child = fork();
    if (child == 0) _exit(usleep(50000) || kill(self, SIGSTOP) || usleep(400000) || kill(self, SIGCONT));
    while (waitpid(child, NULL, WNOHANG) == 0)
        for (volatile int i = 0; i < 1000000; i++) continue;
    use_device();
}

/* Only root may read the memory of such a process. */
static void secretive(void) {
    CHECK(prctl(PR_SET_DUMPABLE, 0));
    sleeps();
}

static void quick(void) {}

int main(int argc, char **argv) {
    static const struct scenario all[] = {
        SCENARIO(behind_kernel), SCENARIO(reads), SCENARIO(sleeps),
        SCENARIO(secretive),     SCENARIO(quick), SCENARIO(switches),
        SCENARIO(yields),        SCENARIO(stopped), {NULL, NULL},
    };
    open_device("");
    queue = new_queue(0);
    use_device();
    run_scenario(all, argv[argc - 1]);
}
