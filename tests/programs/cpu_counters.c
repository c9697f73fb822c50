/* cpu_counters SCENARIO: work with a known number of page faults, for CPU devices. */
#include "opencl_common.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>
#include <wavemeter/cl_amd.h>

enum { PAGES = 16384, HARDWARE = 0, SOFTWARE = 1 };
enum { CYCLES = 0, TASK_CLOCK = 1, PAGE_FAULTS = 2, CONTEXT_SWITCHES = 3 };

#define EXTENSION(name) ((name##_fn)clGetExtensionFunctionAddressForPlatform(platform, #name))

static cl_ulong page_size;

static char *fresh_pages(size_t pages) {
    size_t size = pages * page_size;
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory == MAP_FAILED);
    madvise(memory, size, MADV_NOHUGEPAGE);
    return memory;
}

/* Launches a kernel that is the first to touch `pages` pages. */
static void touch(cl_command_queue queue, const char *name, size_t pages, cl_event gate,
                  cl_event *event) {
    const size_t group = 64;
    cl_kernel kernel = CHECKED(clCreateKernel(program, name, &status));
    cl_mem buffer = CHECKED(clCreateBuffer(context, CL_MEM_USE_HOST_PTR, pages * page_size,
                                           fresh_pages(pages), &status));
    CHECK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    CHECK(clSetKernelArg(kernel, 1, sizeof page_size, &page_size));
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &pages, &group, gate != NULL,
                                 gate ? &gate : NULL, event));
}

/* Faults of the program's own, which must not be counted. */
static void *keep_faulting(void *started) {
    for (;;) {
        char *memory = fresh_pages(64);
        memset(memory, 1, 64 * page_size);
        munmap(memory, 64 * page_size);
        *(atomic_int *)started = 1;
    }
    return NULL;
}

static void start_faulting_thread(void) {
    static atomic_int started;
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, keep_faulting, &started));
    while (!started)
        usleep(100);
}

/* Exits as soon as the event completes. */
static void first_touch(void) {
    cl_event done;
    start_faulting_thread();
    touch(new_queue(0), "large", PAGES, NULL, &done);
    CHECK(clWaitForEvents(1, &done));
}

/* Four launches of each kernel, all released at once, on in-order and out-of-order queues. */
static void many_queues(void) {
    cl_command_queue queues[4];
    cl_event gate = new_gate();
    for (int i = 0; i < 4; i++) {
        queues[i] = new_queue(i % 2 ? CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE : 0);
        touch(queues[i], "large", 4096, gate, NULL);
        touch(queues[i], "small", 1024, gate, NULL);
    }
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    for (int i = 0; i < 4; i++)
        CHECK(clFinish(queues[i]));
}

static void *copy_and_touch(void *queue) {
    const size_t size = 1024 * page_size;
    cl_mem from = CHECKED(clCreateBuffer(context, CL_MEM_USE_HOST_PTR, size, fresh_pages(1024), &status));
    for (int i = 0; i < 8; i++) {
        CHECK(clEnqueueReadBuffer(queue, from, CL_FALSE, 0, size, fresh_pages(1024), 0, NULL, NULL));
        CHECK(!clEnqueueReadBuffer(queue, from, CL_FALSE, 0, size, NULL, 0, NULL, NULL));
        touch(queue, "small", 1024, NULL, NULL);
    }
    CHECK(clEnqueueReadBuffer(queue, from, CL_TRUE, 0, sizeof(char), &(char){0}, 0, NULL, NULL));
    return NULL;
}

/* Four threads on two queues. Their copies fault too, and some are refused. */
static void copies(void) {
    cl_command_queue queues[] = {new_queue(0), new_queue(0)};
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        CHECK(pthread_create(&threads[i], NULL, copy_and_touch, queues[i % 2]));
    for (int i = 0; i < 4; i++)
        CHECK(pthread_join(threads[i], NULL));
}

/* A launch that is blocked, one that fails and one that is refused hold up no other. */
static void obstacles(void) {
    cl_command_queue blocked = new_queue(0), doomed = new_queue(0), free_to_run = new_queue(0);
    cl_event gate = new_gate(), broken = new_gate(), failed;
    const size_t one = 1;
    touch(blocked, "large", 4096, gate, NULL);
    launch(doomed, tick, broken, &failed);
    CHECK(clSetUserEventStatus(broken, -1));
    printf("%d ", clWaitForEvents(1, &failed));
    printf("%d\n", clEnqueueNDRangeKernel(free_to_run, tick, 0, NULL, &one, NULL, 0, NULL, NULL));
    touch(free_to_run, "small", 1024, NULL, NULL);
    CHECK(clFinish(free_to_run));
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clFinish(blocked));
}

/* The first kernel runs until the second has run. */
static void handshake(void) {
    static _Alignas(4096) volatile cl_uint flags[1024];
    cl_command_queue queues[] = {new_queue(0), new_queue(0)};
    for (int i = 0; i < 2; i++) {
        cl_kernel kernel = CHECKED(clCreateKernel(program, i ? "answer" : "await", &status));
        cl_mem buffer = CHECKED(
            clCreateBuffer(context, CL_MEM_USE_HOST_PTR, sizeof flags, (void *)flags, &status));
        CHECK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
        CHECK(clEnqueueTask(queues[i], kernel, 0, NULL, NULL));
        while (!flags[0])
            usleep(100);
    }
    CHECK(clFinish(queues[0]));
    touch(queues[1], "small", 1024, NULL, NULL);
    CHECK(clFinish(queues[1]));
}

static cl_perfcounter_amd create(cl_ulong type, cl_ulong config) {
    cl_perfcounter_property properties[] = {
        CL_PERFCOUNTER_GPU_BLOCK_INDEX, CL_PERFCOUNTER_PERF_BLOCK_WAVEMETER(type),
        CL_PERFCOUNTER_GPU_EVENT_INDEX, config, CL_PERFCOUNTER_NONE};
    return EXTENSION(clCreatePerfCounterAMD)(device, properties, &status);
}

static cl_ulong value(cl_perfcounter_amd counter) {
    cl_ulong count = 0;
    status = EXTENSION(clGetPerfCounterInfoAMD)(counter, CL_PERFCOUNTER_DATA, sizeof count, &count,
                                                NULL);
    return count;
}

/* Prints the faults and the time of a window, whose End waits for a user event. */
static void window(void) {
    cl_command_queue queue = new_queue(0);
    cl_perfcounter_amd counters[] = {CHECKED(create(SOFTWARE, PAGE_FAULTS)),
                                     CHECKED(create(SOFTWARE, TASK_CLOCK))};
    start_faulting_thread();
    /* Not yet finished when Begin is enqueued, and not counted. It also compiles the kernel. */
    touch(queue, "large", PAGES, NULL, NULL);
    cl_event gate = new_gate(), ended;
    CHECK(EXTENSION(clEnqueueBeginPerfCounterAMD)(queue, 2, counters, 0, NULL, NULL));
    touch(queue, "large", PAGES, NULL, NULL);
    CHECK(EXTENSION(clEnqueueEndPerfCounterAMD)(queue, 2, counters, 1, &gate, &ended));
    touch(queue, "large", PAGES, NULL, NULL);
    value(counters[0]);
    CHECK(status != CL_PROFILING_INFO_NOT_AVAILABLE);
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clFinish(queue));
    printf("%lu %lu\n", value(counters[0]), value(counters[1]));
    CHECK(status);
}

static void other_queue(void) {
    cl_command_queue queue = new_queue(0), other = new_queue(0);
    cl_perfcounter_amd counter = CHECKED(create(SOFTWARE, PAGE_FAULTS));
    CHECK(EXTENSION(clEnqueueBeginPerfCounterAMD)(queue, 1, &counter, 0, NULL, NULL));
    launch(other, tick, NULL, NULL);
    CHECK(clFinish(other));
    CHECK(EXTENSION(clEnqueueEndPerfCounterAMD)(queue, 1, &counter, 0, NULL, NULL));
    CHECK(clFinish(queue));
}

/* Prints the status of creating each of several counters. */
static void creation(void) {
    const cl_ulong events[][2] = {{SOFTWARE, PAGE_FAULTS}, {SOFTWARE, 99}, {99, 0},
                                  {SOFTWARE, CONTEXT_SWITCHES}, {HARDWARE, CYCLES}};
    for (size_t i = 0; i < sizeof events / sizeof *events; i++) {
        cl_perfcounter_amd counter = create(events[i][0], events[i][1]);
        CHECK((counter == NULL) == (status == CL_SUCCESS));
        printf("%d\n", status);
    }
}

int main(int argc, char **argv) {
    const char *source =
        "#define TOUCH (global char *p, ulong page) { p[get_global_id(0) * page] = 1; }\n"
        "kernel void large TOUCH kernel void small TOUCH\n"
        "kernel void await(global volatile uint *f) { f[0] = 1; while (!f[1]) {} }\n"
        "kernel void answer(global volatile uint *f) { f[1] = 1; }\n";
    page_size = (cl_ulong)sysconf(_SC_PAGESIZE);
    open_device("");
    program = CHECKED(clCreateProgramWithSource(context, 1, &source, NULL, &status));
    CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
    const struct scenario scenarios[] = {
        SCENARIO(first_touch), SCENARIO(many_queues), SCENARIO(obstacles), SCENARIO(handshake),
        SCENARIO(window),      SCENARIO(other_queue), SCENARIO(creation),  SCENARIO(copies),
        {NULL, NULL}};
    run_scenario(scenarios, argc > 1 ? argv[1] : "");
    return 0;
}
