/* counted_launches SCENARIO
 *
 * Launches that fail, race or pile up while counters are collected. */
#define _GNU_SOURCE
#include "opencl_common.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>
#include <wavemeter/cl_amd.h>

static void set_paused(int paused) {
    int (*change)(uint64_t) = dlsym(RTLD_DEFAULT, paused ? "roctxProfilerPause" : "roctxProfilerResume");
    change(0);
}

/* A launch of `tick` that never runs. Then one of `tock` in a pause, and two of `tick`. */
static void failed_wait(void) {
    cl_command_queue queue = new_queue(0);
    cl_event gate = new_gate(), failed;
    launch(queue, tick, gate, &failed);
    CHECK(clSetUserEventStatus(gate, -5));
    clFinish(queue);
    set_paused(1);
    launch(queue, new_kernel("tock"), NULL, NULL);
    set_paused(0);
    launch(queue, tick, NULL, NULL);
    launch(queue, tick, NULL, NULL);
    CHECK(clFinish(queue));
}

static cl_command_queue shared_queue;

static void *launch_many(void *kernel) {
    for (int i = 0; i < 200; i++) launch(shared_queue, kernel, NULL, NULL);
    return NULL;
}

/* Four threads launch two kernels of one grid on one queue. */
static void one_queue(void) {
    shared_queue = new_queue(0);
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, launch_many, new_kernel(i % 2 ? "tick" : "tock"));
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    CHECK(clFinish(shared_queue));
}

/* A refused launch names an event that completes only after clFinish. Another launch does wait. */
static void refused(void) {
    cl_command_queue queue = new_queue(0), other = new_queue(0);
    cl_event gate = new_gate();
    const size_t one = 1, too_large = 100000;
    printf("status %d\n", clEnqueueNDRangeKernel(queue, tick, 1, NULL, &one, &too_large, 1, &gate, NULL));
    launch(other, tick, gate, NULL);
    launch(queue, tick, NULL, NULL);
    CHECK(clFinish(queue));
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clFinish(other));
}

static void run_five(cl_command_queue queue) {
    for (int i = 0; i < 5; i++) launch(queue, tick, NULL, NULL);
    CHECK(clFinish(queue));
}

/* Between two rounds of launches, every descriptor's number comes to mean a file of our own. */
static void reused_descriptors(void) {
    enum { FILES = 900 };
    cl_command_queue queue = new_queue(0);
    run_five(queue);
    for (int number = 3; number < 1024; number++) close(number);
    int files[FILES], still_open = 0;
    long taken = 0;
    for (int i = 0; i < FILES; i++) files[i] = open("/proc/self/exe", O_RDONLY);
    run_five(queue);
    for (int i = 0; i < FILES; i++) {
        off_t position = lseek(files[i], 0, SEEK_CUR);
        taken += position;
        still_open += position >= 0;
    }
    printf("%ld bytes taken, %d files open\n", taken, still_open);
}

static cl_kernel sleeper(cl_ulong nanoseconds) {
    const char *source = "kernel void sim_sleep(ulong ns) {}";
    cl_program built = CHECKED(clCreateProgramWithSource(context, 1, &source, NULL, &status));
    CHECK(clBuildProgram(built, 1, &device, "", NULL, NULL));
    cl_kernel kernel = CHECKED(clCreateKernel(built, "sim_sleep", &status));
    CHECK(clSetKernelArg(kernel, 0, sizeof nanoseconds, &nanoseconds));
    return kernel;
}

/* On the simulator: the program is always a full ring ahead of the GPU. */
static void pile_up(int launches, cl_ulong nanoseconds) {
    cl_command_queue queue = new_queue(0);
    cl_kernel kernel = sleeper(nanoseconds);
    while (launches--) launch(queue, kernel, NULL, NULL);
    CHECK(clFinish(queue));
}

static void backlog(void) { pile_up(3000, 100000); }

static void slow_backlog(void) { pile_up(60, 25000000); }

/* On the simulator: two queues each run a kernel of 0.3 s, at once if nobody serializes them. */
static void overlapping(void) {
    cl_command_queue queues[] = {new_queue(0), new_queue(0)};
    cl_kernel kernel = sleeper(300000000);
    for (int i = 0; i < 2; i++) run_five(queues[i]);
    for (int i = 0; i < 2; i++) {
        launch(queues[i], kernel, NULL, NULL);
        CHECK(clFlush(queues[i]));
    }
    for (int i = 0; i < 2; i++) CHECK(clFinish(queues[i]));
}

static void no_work_items(void) {
    const size_t none = 0;
    cl_command_queue queue = new_queue(0);
    CHECK(clEnqueueNDRangeKernel(queue, tick, 1, NULL, &none, NULL, 0, NULL, NULL));
    launch(queue, tick, NULL, NULL);
    CHECK(clFinish(queue));
}

/* AMD's runtimes refuse some of these, and grant them with profiling added. */
static void queue_flags(void) {
    for (cl_command_queue_properties flags = 0; flags < 4; flags++) {
        cl_int status;
        cl_command_queue queue = clCreateCommandQueue(context, device, flags, &status);
        printf("%d ", status);
        if (queue) CHECK(clReleaseCommandQueue(queue));
    }
}

#define EXTENSION(name) name##_fn name = clGetExtensionFunctionAddressForPlatform(platform, #name)

/* Forty windows whose End fails through its wait list, and then one that counts a wave. */
static void failed_ends(void) {
    EXTENSION(clCreatePerfCounterAMD);
    EXTENSION(clEnqueueBeginPerfCounterAMD);
    EXTENSION(clEnqueueEndPerfCounterAMD);
    EXTENSION(clGetPerfCounterInfoAMD);
    cl_perfcounter_property waves[] = {CL_PERFCOUNTER_GPU_BLOCK_INDEX, 14, CL_PERFCOUNTER_GPU_EVENT_INDEX, 4, 0};
    cl_perfcounter_amd counter = CHECKED(clCreatePerfCounterAMD(device, waves, &status));
    cl_command_queue queue = new_queue(0);
    for (int left = 40; left >= 0; left--) {
        cl_event gate = new_gate();
        CHECK(clEnqueueBeginPerfCounterAMD(queue, 1, &counter, 0, NULL, NULL));
        launch(queue, tick, NULL, NULL);
        CHECK(clEnqueueEndPerfCounterAMD(queue, 1, &counter, 1, &gate, NULL));
        CHECK(clSetUserEventStatus(gate, left ? -5 : CL_COMPLETE));
        clFinish(queue);
    }
    cl_ulong value;
    CHECK(clGetPerfCounterInfoAMD(counter, CL_PERFCOUNTER_DATA, sizeof value, &value, NULL));
    printf("%lu wave\n", (unsigned long)value);
}

int main(int argc, char **argv) {
    const struct scenario scenarios[] = {
        SCENARIO(failed_wait), SCENARIO(one_queue),   SCENARIO(refused),     SCENARIO(reused_descriptors),
        SCENARIO(backlog),     SCENARIO(overlapping), SCENARIO(failed_ends), SCENARIO(slow_backlog),
        SCENARIO(no_work_items), SCENARIO(queue_flags),
        {NULL, NULL},
    };
    open_device("");
    run_scenario(scenarios, argc > 1 ? argv[1] : "");
}
