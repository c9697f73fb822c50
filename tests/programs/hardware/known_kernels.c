/* known_kernels KERNELS_H SCENARIO [SHRINK]
 *
 * Launches the kernels of kernels.h on the first GPU. `copy` moves 1 GiB and `fma_loop` has 2^26
 * work-items, both divided by 2^SHRINK; `few` has 1024. */
#include <pthread.h>

#include "../opencl_common.h"

enum { GROUP = 256, QUEUES = 4 };

static size_t large = 1 << 26;
static cl_mem in, out;

static cl_kernel kernel_named(const char *name) {
    cl_kernel kernel = CHECKED(clCreateKernel(program, name, &status));
    CHECK(clSetKernelArg(kernel, 0, sizeof in, &in));
    CHECK(clSetKernelArg(kernel, 1, sizeof out, &out));
    return kernel;
}

static cl_int try_run(cl_command_queue queue, const char *name, size_t items, size_t group, cl_event gate) {
    cl_kernel kernel = kernel_named(name);
    cl_int result = clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &group, gate != NULL,
                                           gate ? &gate : NULL, NULL);
    CHECK(clReleaseKernel(kernel));
    return result;
}

static void run(cl_command_queue queue, const char *name, size_t items) {
    CHECK(try_run(queue, name, items, GROUP, NULL));
}

static void run_three(cl_command_queue queue) {
    run(queue, "copy", large);
    run(queue, "fma_loop", large);
    run(queue, "few", 4 * GROUP);
}

/* Both buffers are on the device afterwards, and L2 is full of written lines, as after a copy. */
static cl_command_queue filled(void) {
    cl_command_queue queue = new_queue(0);
    const float value = 1.5f;
    in = CHECKED(clCreateBuffer(context, 0, large * 16, NULL, &status));
    out = CHECKED(clCreateBuffer(context, 0, large * 16, NULL, &status));
    CHECK(clEnqueueFillBuffer(queue, in, &value, sizeof value, 0, large * 16, 0, NULL, NULL));
    CHECK(clEnqueueFillBuffer(queue, out, &value, sizeof value, 0, large * 16, 0, NULL, NULL));
    CHECK(clFinish(queue));
    return queue;
}

static void describe(void) {
    cl_uint vendor;
    size_t wave;
    cl_kernel kernel = CHECKED(clCreateKernel(program, "copy", &status));
    CHECK(clGetDeviceInfo(device, CL_DEVICE_VENDOR_ID, sizeof vendor, &vendor, NULL));
    CHECK(clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE,
                                   sizeof wave, &wave, NULL));
    printf("%u %zu\n", vendor, wave);
}

/* Each of the three kernels four times, as in the next scenario. */
static void back_to_back(void) {
    cl_command_queue queue = filled();
    for (int i = 0; i < QUEUES; i++) run_three(queue);
    CHECK(clFinish(queue));
}

static void *run_and_read(void *queue) {
    void *bytes = malloc(large);
    CHECK(clEnqueueReadBuffer(queue, in, CL_FALSE, 0, large, bytes, 0, NULL, NULL));
    run_three(queue);
    CHECK(clEnqueueReadBuffer(queue, in, CL_TRUE, 0, large, bytes, 0, NULL, NULL));
    CHECK(clFinish(queue));
    free(bytes);
    return NULL;
}

/* Four threads, which also copy. Two share a queue, and one has a queue without order. */
static void several_queues(void) {
    cl_command_queue shared = filled();
    cl_command_queue queues[QUEUES] = {shared, shared, new_queue(0),
                                       new_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)};
    pthread_t threads[QUEUES];
    for (int i = 0; i < QUEUES; i++) pthread_create(&threads[i], NULL, run_and_read, queues[i]);
    for (int i = 0; i < QUEUES; i++) pthread_join(threads[i], NULL);
}

/* 41 launches of `few`. Most wait for the program, which first waits for another queue. */
static void held_by_the_program(void) {
    cl_command_queue held = filled(), other = new_queue(0);
    cl_event gate = new_gate(), never = new_gate();
    CHECK(try_run(held, "few", 4 * GROUP, GROUP, gate));
    for (int i = 0; i < 39; i++) run(held, "few", 4 * GROUP);
    if (try_run(other, "few", 1 << 20, 1 << 20, never) == CL_SUCCESS) exit(1);
    run(other, "few", 4 * GROUP);
    CHECK(clFinish(other));
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clFinish(held));
}

/* Commands with idle time between them, for recording raw samples: the three kernels one by one,
 * then two at once, then one right after a read. */
static void spaced(void) {
    cl_command_queue queue = filled();
    void *bytes = memset(malloc(large), 1, large);
    const char *names[] = {"copy", "fma_loop", "few", "few", "few"};
    for (int i = 0; i < 5; i++) {
        nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
        if (i == 3) run(queue, "copy", large);
        if (i == 4) CHECK(clEnqueueReadBuffer(queue, in, CL_FALSE, 0, large / 8, bytes, 0, NULL, NULL));
        run(queue, names[i], i < 2 ? large : 4 * GROUP);
        CHECK(clFinish(queue));
    }
    nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
    free(bytes);
}

/* One copy, of a buffer that the runtime has yet to upload. */
static void first_use(void) {
    cl_command_queue queue = new_queue(0);
    void *bytes = memset(malloc(large * 16), 1, large * 16);
    in = CHECKED(clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, large * 16, bytes, &status));
    out = CHECKED(clCreateBuffer(context, 0, large * 16, NULL, &status));
    run(queue, "copy", large);
    CHECK(clFinish(queue));
    free(bytes);
}

/* Long enough for each fault to be worth a finding. */
static void wasteful(void) {
    cl_command_queue queue = filled();
    for (int i = 0; i < 50; i++) {
        for (int j = 0; j < 40; j++) run(queue, "strided", large / 8);
        run(queue, "conflicts", large / 2);
        run(queue, "divergent", large * 2);
    }
    CHECK(clFinish(queue));
}

static double seconds_of(cl_command_queue queue, const char *name, size_t items, int launches) {
    cl_kernel kernel = kernel_named(name);
    const size_t group = GROUP;
    const uint64_t start = now_ns();
    for (int i = 1; i <= launches; i++) {
        CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &group, 0, NULL, NULL));
        if (i % 1000 == 0) CHECK(clFinish(queue));
    }
    CHECK(clFinish(queue));
    return (now_ns() - start) / 1e9;
}

/* Prints the seconds that a thousand short launches take, after a first one. */
static void thousand(void) {
    cl_command_queue queue = filled();
    seconds_of(queue, "few", 4 * GROUP, 1);
    printf("%f\n", seconds_of(queue, "few", 4 * GROUP, 1000));
}

/* Prints the seconds of a storm of short launches, and of some long ones. */
static void timed(void) {
    cl_command_queue queue = filled();
    seconds_of(queue, "few", 4 * GROUP, 2000);
    const double storm = seconds_of(queue, "few", 4 * GROUP, 20000);
    printf("%f %f\n", storm, seconds_of(queue, "copy", large, 200));
}

static void build_on_first_gpu(const char *path) {
    cl_platform_id platforms[16];
    cl_uint count;
    CHECK(clGetPlatformIDs(16, platforms, &count));
    for (cl_uint i = 0; i < count && i < 16 && !device; i++)
        clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_GPU, 1, &device, NULL);
    FILE *file = fopen(path, "r");
    static char text[1 << 16];
    if (!device || !file || !fread(text, 1, sizeof text - 1, file)) {
        fprintf(stderr, "%s\n", device ? "cannot read the kernels" : "no OpenCL platform has a GPU");
        exit(1);
    }
    fclose(file);
    const char *source = text;
    context = CHECKED(clCreateContext(NULL, 1, &device, NULL, NULL, &status));
    program = CHECKED(clCreateProgramWithSource(context, 1, &source, NULL, &status));
    CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
}

int main(int count, char **arguments) {
    static const struct scenario scenarios[] = {
        SCENARIO(describe),  SCENARIO(back_to_back), SCENARIO(several_queues), SCENARIO(held_by_the_program),
        SCENARIO(first_use), SCENARIO(wasteful),     SCENARIO(thousand),       SCENARIO(timed),
        SCENARIO(spaced),    {NULL, NULL}};
    if (count < 3) return 2;
    if (count > 3) large >>= atoi(arguments[3]);
    build_on_first_gpu(arguments[1]);
    run_scenario(scenarios, arguments[2]);
    return 0;
}
