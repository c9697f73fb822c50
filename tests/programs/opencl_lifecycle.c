/* opencl_lifecycle SCENARIO [ENDING]
 *
 * Programs that wait, or fail to, in the ways that lose other tracers their commands.
 * ENDING is `return` (the default), `_exit`, `kill`, `segv`, or `stay`: print "staying" and read
 * standard input to its end. Nothing is ever released.
 */
#define _GNU_SOURCE
#include "opencl_common.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *self;
static cl_command_queue queue;

/* Launches `tick` that often, and returns the last event. */
static cl_event launches(cl_command_queue on, int count) {
    cl_event last;
    for (int i = 1; i <= count; i++)
        launch(on, tick, NULL, i == count ? &last : NULL);
    return last;
}

/* Each of the next five runs 10 launches, and learns in its own way that they have finished. */

static void finish(void) {
    launches(queue, 10);
    CHECK(clFinish(queue));
}

static void wait_event(void) {
    cl_event last = launches(queue, 10);
    CHECK(clWaitForEvents(1, &last));
}

static void blocking_read(void) {
    cl_uint count;
    launches(queue, 10);
    CHECK(clEnqueueReadBuffer(queue, ticks, CL_TRUE, 0, sizeof count, &count, 0, NULL, NULL));
}

static void poll_status(void) {
    cl_event last = launches(queue, 10);
    CHECK(clFlush(queue));
    for (cl_int state = CL_QUEUED; state != CL_COMPLETE; usleep(100))
        CHECK(clGetEventInfo(last, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL));
}

static void CL_CALLBACK set_flag(cl_event event, cl_int state, void *flag) {
    (void)event, (void)state;
    *(atomic_int *)flag = 1;
}

static void callback(void) {
    static atomic_int done;
    CHECK(clSetEventCallback(launches(queue, 10), CL_COMPLETE, set_flag, &done));
    CHECK(clFlush(queue));
    while (!done)
        usleep(100);
}

/* 10 launches, and no call after them. */
static void never_waits(void) {
    launches(queue, 10);
    CHECK(clFlush(queue));
}

/* 10 launches finish, and 3 of `tock` wait for ever on another queue. */
static void blocked(void) {
    finish();
    cl_command_queue stuck = new_queue(0);
    cl_event gate = new_gate();
    for (int i = 0; i < 3; i++)
        launch(stuck, new_kernel("tock"), gate, NULL);
}

/* 10 launches finish, then the program waits for ever in a read. */
static void blocked_read(void) {
    cl_uint count;
    finish();
    cl_event gate = new_gate();
    CHECK(clEnqueueReadBuffer(queue, ticks, CL_TRUE, 0, sizeof count, &count, 1, &gate, NULL));
}

/* 10 launches finish, and one of `tock` fails with the user event that it waits for. */
static void fails(void) {
    cl_event gate = new_gate(), doomed;
    finish();
    launch(queue, new_kernel("tock"), gate, &doomed);
    CHECK(clSetUserEventStatus(gate, -1));
    clWaitForEvents(1, &doomed);
}

/* 10 launches overtake one of `tock` that waits for ever on the same queue. */
static void out_of_order(void) {
    cl_event events[10];
    cl_command_queue any = new_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    /* A buffer of its own, or the runtime may order the kernels. */
    ticks = CHECKED(clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof(cl_uint), NULL, &status));
    launch(any, new_kernel("tock"), new_gate(), NULL);
    for (int i = 0; i < 10; i++)
        launch(any, tick, NULL, &events[i]);
    CHECK(clWaitForEvents(10, events));
}

static void *share_queue(void *unused) {
    for (int i = 0; i < 50; i++)
        wait_event();
    return unused;
}

/* 4 threads run 500 launches each on one queue. */
static void shared_queue(void) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        CHECK(pthread_create(&threads[i], NULL, share_queue, NULL));
    for (int i = 0; i < 4; i++)
        CHECK(pthread_join(threads[i], NULL));
}

/* 10 launches on each of 20 queues, released with their work in flight; then all finish. */
static void short_queues(void) {
    cl_event events[20];
    for (int i = 0; i < 20; i++) {
        cl_command_queue brief = new_queue(0);
        events[i] = launches(brief, 10);
        CHECK(clReleaseCommandQueue(brief));
    }
    /* AMD's runtime finishes a queue as it frees it. Its clWaitForEvents would lock the freed queue. */
    for (int i = 0; i < 20; i++) {
        cl_int state;
        CHECK(clGetEventInfo(events[i], CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL));
        if (state != CL_COMPLETE) CHECK(clWaitForEvents(1, &events[i]));
    }
}

static void expect_success(pid_t child) {
    int outcome;
    CHECK(waitpid(child, &outcome, 0) == child ? outcome : -1);
}

/* 40 launches: 20 here, half of them in flight at the forks, and 10 in each of two children. */
static void children(void) {
    char line[4096];
    cl_event gate = new_gate();
    finish();
    for (int i = 0; i < 10; i++)
        launch(queue, tick, gate, NULL);

    pid_t child = fork();
    if (child == 0)
        exit(0);
    expect_success(child);
    if ((child = fork()) == 0)
        _exit(execl(self, self, "finish", NULL));
    expect_success(child);
    snprintf(line, sizeof line, "true && '%s' finish", self);
    CHECK(system(line));

    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clFinish(queue));
}

/* 10 launches, and 10 more in the program that replaces this one. */
static void replace(void) {
    finish();
    CHECK(execl(self, self, "finish", NULL));
}

/* The allocator is replaced, to count the calls that come from the tracer. */

extern void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
static atomic_int counting, allocations;

static void count(void *caller) {
    Dl_info object;
    if (counting && dladdr(caller, &object) && strstr(object.dli_fname, "libwavemeter"))
        allocations++;
}

void *malloc(size_t size) { return count(__builtin_return_address(0)), __libc_malloc(size); }
void *calloc(size_t n, size_t size) { return count(__builtin_return_address(0)), __libc_calloc(n, size); }
void *realloc(void *old, size_t size) { return count(__builtin_return_address(0)), __libc_realloc(old, size); }

/* Prints the tracer's allocations in the first 100 of 400 commands, and then in the last 100. */
static void allocate(void) {
    /* A call that happens to be slow is recorded with a new site, so the best later round counts. */
    int least = 1 << 30;
    for (int round = 0; round < 4; round++) {
        allocations = 0;
        counting = 1;
        for (int i = 0; i < 50; i++) {
            cl_uint count;
            cl_kernel fresh = new_kernel("tick");
            launch(queue, fresh, NULL, NULL);
            CHECK(clEnqueueReadBuffer(queue, ticks, CL_TRUE, 0, sizeof count, &count, 0, NULL, NULL));
            CHECK(clReleaseKernel(fresh));
        }
        counting = 0;
        if (round == 0)
            printf("%d\n", allocations);
        else if (allocations < least)
            least = allocations;
    }
    printf("%d\n", least);
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {
        SCENARIO(finish),       SCENARIO(wait_event),   SCENARIO(blocking_read),
        SCENARIO(poll_status),  SCENARIO(callback),     SCENARIO(never_waits),
        SCENARIO(blocked),      SCENARIO(blocked_read), SCENARIO(fails),
        SCENARIO(out_of_order), SCENARIO(shared_queue), SCENARIO(short_queues),
        SCENARIO(children),     SCENARIO(replace),      SCENARIO(allocate),
        {NULL, NULL},
    };
    const char *ending = argc > 2 ? argv[2] : "return";
    self = argv[0];
    open_device("");
    queue = new_queue(0);
    run_scenario(scenarios, argc > 1 ? argv[1] : "");

    if (strcmp(ending, "_exit") == 0)
        _exit(0);
    if (strcmp(ending, "kill") == 0)
        raise(SIGKILL);
    /* PoCL's compiler installs a handler of its own. */
    if (strcmp(ending, "segv") == 0 && signal(SIGSEGV, SIG_DFL) != SIG_ERR)
        raise(SIGSEGV);
    if (strcmp(ending, "stay") == 0 && puts("staying") >= 0 && fflush(stdout) == 0)
        while (getchar() != EOF) {
        }
    return 0;
}
