/* twins NAME [fixed]: a program with the problem of one finding, or the same work without it.
 * NAME is the finding's code, with a variation after a slash. Without one, this lists the names whose
 * gain can be measured on the device.
 * The platform is the first whose name contains $TWINS_PLATFORM. */
#include "../opencl_common.h"
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

static const char *const SOURCE =
    "float spin(float x, int n) { while (n--) x = x * x + 0.1f; return x; }"
    "kernel void work(global float *a, int n) { size_t i = get_global_id(0); a[i] = spin(a[i], n); }"
    "kernel void each(global float *a, int n, int items) {"
    "  for (int i = get_global_id(0); i < items; i += get_global_size(0)) a[i] = spin(a[i], n); }"
    "kernel void add(global float *a, int n, global const float *b) {"
    "  size_t i = get_global_id(0); a[i] = spin(a[i] + b[i], n); }"
    "kernel void damp(global float *a, int n) { int i = get_global_id(0); if (i < n) a[i] = a[i] * 0.5f + 1; }"
    "kernel void tiled(global float *a, int n, local float *tile) {"
    "  size_t i = get_global_id(0); tile[get_local_id(0)] = a[i]; barrier(CLK_LOCAL_MEM_FENCE);"
    "  a[i] = spin(tile[0], n); }"
    "kernel void table(global float *a, int n) { size_t i = get_global_id(0); float t[1024];"
    "  for (int j = 0; j < 1024; j++) t[j] = j * 0.001f; float x = a[i];"
    "  while (n--) x = x * x + t[(n + i) % 1024]; a[i] = x; }"
    "kernel void formula(global float *a, int n) { size_t i = get_global_id(0); float x = a[i];"
    "  while (n--) x = x * x + (n + i) % 1024 * 0.001f; a[i] = x; }";

/* These are for the findings that need counters. `spread` is what the fix changes. */
static const char *const WASTEFUL =
    "kernel void banks(global float *a, int n, int spread) { local volatile float tile[2048];"
    "  int own = get_local_id(0) % 32 * spread; float x = 0;"
    "  for (int j = get_local_id(0); j < 2048; j += get_local_size(0)) tile[j] = j;"
    "  barrier(CLK_LOCAL_MEM_FENCE); for (int j = 0; j < n; j++) x += tile[own + j % 1024];"
    "  a[get_global_id(0)] = x; }"
    "kernel void gather(global float *a, int n, int spread) { uint i = get_global_id(0); float x = 0;"
    "  for (uint j = 0; j < n; j++) x += a[(i * spread + j * 40960) % (1 << 22)];"
    "  a[(1 << 22) + i] = x; }"
    "kernel void branch(global float *a, int n, int spread) { uint i = get_global_id(0); float x = a[i];"
    "  for (int turn = 0; turn < 4; turn++)"
    "    for (int j = i / spread % 4 == turn ? n : 0; j > 0; j--) x = x * x + 0.1f;"
    "  a[i] = x; }";

enum { MIB = 1 << 20, BYTES = 64 * MIB };
static int fixed, is_gpu;
static size_t units;
static cl_command_queue queue;
static cl_mem data;
static char *host;

static cl_program build(const char *source, const char *options) {
    cl_program built = CHECKED(clCreateProgramWithSource(context, 1, &source, NULL, &status));
    CHECK(clBuildProgram(built, 1, &device, options, NULL, NULL));
    return built;
}

static cl_mem allocate(size_t bytes) {
    return CHECKED(clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, NULL, &status));
}

static cl_kernel kernel_of(cl_program from, const char *name, int rounds) {
    cl_kernel kernel = CHECKED(clCreateKernel(from, name, &status));
    CHECK(clSetKernelArg(kernel, 0, sizeof data, &data));
    CHECK(clSetKernelArg(kernel, 1, sizeof rounds, &rounds));
    return kernel;
}

static void run(cl_kernel kernel, size_t items, size_t group) {
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &group, 0, NULL, NULL));
}

/* Enough work-items to fill the device. */
static size_t full(void) { return units * (is_gpu ? 2048 : 256); }

/* A launch that fills the device for some tenths of a millisecond for each of `length`. */
static void compute(int length) {
    cl_kernel kernel = kernel_of(program, "work", length * (is_gpu ? 10000 : 400));
    run(kernel, full(), 64);
    CHECK(clReleaseKernel(kernel));
}

static void repeated_build(void) {
    for (int i = 0; i < (is_gpu ? 100 : 10); i++) {
        if (!fixed) {
            CHECK(clReleaseProgram(program));
            program = build(SOURCE, "");
        }
        compute(10);
        CHECK(clFinish(queue));
    }
}

/* Options that change in every run defeat the runtime's cache. */
static void slow_build(void) {
    for (int i = 0; i < 3 && !fixed; i++) {
        char options[64];
        snprintf(options, sizeof options, "-DSTAMP=%llu", (unsigned long long)now_ns());
        program = build(SOURCE, options);
        compute(10);
    }
    compute(fixed ? 40 : 10);
}

static void reallocate(int waits) {
    for (int i = 0; i < (is_gpu ? 1500 : 10); i++) {
        if (!fixed) {
            CHECK(clReleaseMemObject(data));
            data = allocate(BYTES);
        }
        cl_kernel kernel = kernel_of(program, "work", 1);
        run(kernel, BYTES / sizeof(float), 64);
        if (waits) CHECK(clFinish(queue));
        CHECK(clReleaseKernel(kernel));
    }
}

static void allocation_churn(void) { reallocate(1); }
static void allocation_churn_ahead(void) { reallocate(0); }

static void leak(void) {
    for (int i = 0; i < 40; i++) {
        cl_mem scratch = fixed && i > 0 ? NULL : allocate(MIB);
        (void)scratch;
        compute(10);
    }
}

static void wait_per_launch(void) {
    cl_kernel kernel = kernel_of(program, "work", is_gpu ? 1000 : 30);
    for (int i = 0; i < 30000; i++) {
        run(kernel, full(), 64);
        if (!fixed) CHECK(clFinish(queue));
    }
}

static void poll_per_launch(void) {
    cl_kernel kernel = kernel_of(program, "work", is_gpu ? 1000 : 30);
    size_t items = full(), group = 64;
    for (int i = 0; i < 30000; i++) {
        cl_event event;
        cl_int state = CL_QUEUED;
        CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &group, 0, NULL, &event));
        CHECK(clFlush(queue));
        while (!fixed && state != CL_COMPLETE)
            CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL));
        CHECK(clReleaseEvent(event));
    }
}

/* The host's part is a sleep, as a read from a disk would be, since a CPU device has no core to spare. */
static void no_overlap(void) {
    for (int i = 0; i < 30; i++) {
        compute(is_gpu ? 100 : 60);
        CHECK(fixed ? clFlush(queue) : clFinish(queue)); /* takes turns */
        usleep(10000);
    }
}

/* PoCL's queues and contexts cost next to nothing. */
static void object_churn(void) {
    for (int i = 0; i < (is_gpu ? 20000 : 300); i++) {
        cl_command_queue own = fixed ? queue : new_queue(0);
        CHECK(clEnqueueWriteBuffer(own, data, CL_TRUE, 0, sizeof i, &i, 0, NULL, NULL));
        if (!fixed) CHECK(clReleaseCommandQueue(own));
    }
}

static void context_churn(void) {
    for (int i = 0; i < 9; i++) {
        cl_context own = fixed ? context : CHECKED(clCreateContext(NULL, 1, &device, NULL, NULL, &status));
        if (!fixed) CHECK(clReleaseContext(own));
        compute(10);
    }
}

static void repeated_upload(void) {
    cl_mem table = CHECKED(clCreateBuffer(context, CL_MEM_READ_ONLY, BYTES / 2, NULL, &status));
    cl_kernel kernel = kernel_of(program, "add", is_gpu ? 20000 : 3000);
    CHECK(clSetKernelArg(kernel, 2, sizeof table, &table));
    for (int i = 0; i < 100; i++) {
        if (!fixed || i == 0)
            CHECK(clEnqueueWriteBuffer(queue, table, CL_TRUE, 0, BYTES / 2, host, 0, NULL, NULL));
        run(kernel, full(), 64);
    }
}

static void launch_bound(void) {
    const int steps = is_gpu ? 150000 : 60000;
    cl_kernel kernel = kernel_of(program, "work", fixed ? steps : 1);
    for (int i = 0; i < (fixed ? 1 : steps); i++) run(kernel, 64, 64);
}

static void tiny_transfers(void) {
    enum { COPIES = 30000, SIZE = 64 };
    for (size_t i = 0; i < (fixed ? 1 : COPIES); i++)
        CHECK(clEnqueueWriteBuffer(queue, data, CL_TRUE, i * SIZE, fixed ? COPIES * SIZE : SIZE,
                                   host + i * SIZE, 0, NULL, NULL));
    compute(100);
}

static void transfer_bound(void) {
    for (int i = 0; i < 120; i++) {
        if (!fixed || i == 0)
            CHECK(clEnqueueWriteBuffer(queue, data, CL_TRUE, 0, BYTES / 2, host, 0, NULL, NULL));
        compute(is_gpu ? 2 : 8);
    }
}

static void idle_gap(void) {
    compute(100);
    CHECK(clFinish(queue));
    if (!fixed) usleep(500000);
    compute(100);
}

static void short_naps(void) {
    cl_kernel kernel = kernel_of(program, "work", 1);
    for (int i = 0; i < 1500; i++) {
        run(kernel, full(), 64);
        if (!fixed) usleep(250);
    }
}

static atomic_int is_done;

static void *build_unused(void *unused) {
    while (!is_done) CHECK(clReleaseProgram(build("kernel void unused(global int *a) { *a = 1; }", "")));
    return unused;
}

/* Another thread is in a call all the time, and holds nothing back. */
static void bystander(void) {
    compute(10);
    CHECK(clFinish(queue));
    pthread_t thread;
    if (pthread_create(&thread, NULL, build_unused, NULL)) abort();
    cl_kernel kernel = kernel_of(program, "work", 1);
    for (int i = 0; i < 3; i++) {
        if (!fixed) usleep(300000);
        run(kernel, full(), 64);
    }
    is_done = 1;
    pthread_join(thread, NULL);
}

static void hot_kernel(void) {
    for (int i = 0; i < 20; i++) compute(fixed ? 1 : 300);
}

static void failed_call(void) {
    cl_kernel kernel = kernel_of(program, "work", 1);
    size_t items = full(), group = fixed ? 64 : 1 << 20;
    for (int i = 0; i < 5; i++)
        clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &group, 0, NULL, NULL); /* refused */
    compute(10);
    /* A retry that succeeds is no failure. */
    cl_buffer_region region = {1, 16};
    while (!clCreateSubBuffer(data, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, NULL)) region.origin++;
    /* Asking for a type of device that may be absent is no failure. */
    cl_uint accelerators;
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ACCELERATOR, 0, NULL, &accelerators);
}

static void small_grid(void) {
    int items = full();
    cl_kernel kernel = kernel_of(program, "each", is_gpu ? 30000 : 200000);
    CHECK(clSetKernelArg(kernel, 2, sizeof items, &items));
    run(kernel, fixed ? full() : 64, 64);
}

static void group_size(void) {
    cl_kernel kernel = is_gpu ? kernel_of(program, "work", 5000000) : kernel_of(program, "damp", MIB);
    for (int i = 0; i < (is_gpu ? 1 : 100); i++) run(kernel, is_gpu ? full() : MIB, fixed ? 256 : is_gpu ? 8 : 1);
}

/* The runtime chooses the group size, which must divide the global size. */
static void prime_grid(void) {
    enum { PRIME = 1000003 };
    cl_kernel kernel = kernel_of(program, "damp", PRIME);
    size_t items = fixed ? (PRIME + 255) / 256 * 256 : PRIME;
    for (int i = 0; i < (is_gpu ? 500 : 100); i++)
        CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL));
}

/* The rest are faults only on a GPU. */
static void low_occupancy(void) {
    cl_kernel kernel = kernel_of(program, "tiled", 80000000);
    CHECK(clSetKernelArg(kernel, 2, fixed ? 1024 : 32768, NULL));
    run(kernel, full(), 64);
}

static void spills(void) { run(kernel_of(program, fixed ? "formula" : "table", 400000), full(), 256); }

static void waste(const char *name, int rounds, int spread) {
    cl_kernel kernel = kernel_of(build(WASTEFUL, ""), name, rounds);
    CHECK(clSetKernelArg(kernel, 2, sizeof spread, &spread));
    for (int i = 0; i < 4; i++) run(kernel, 4 * full(), 256);
}

static void bank_conflicts(void) { waste("banks", 80000, fixed ? 1 : 8); }
static void uncoalesced(void) { waste("gather", 15000, fixed ? 1 : 33); }
static void divergence(void) { waste("branch", 600000, fixed ? 32 : 1); }

static void list_measurable(void) {
    puts("repeated-build slow-build allocation-churn allocation-churn/ahead repeated-upload tiny-transfers "
         "transfer-bound wait-per-launch wait-per-launch/polls no-overlap launch-bound idle-gap idle-gap/naps "
         "idle-gap/bystander small-grid group-size group-size/prime hot-kernel");
    if (is_gpu) puts("object-churn/contexts low-occupancy spills bank-conflicts uncoalesced divergence");
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {
        {"repeated-build", repeated_build},
        {"slow-build", slow_build},
        {"allocation-churn", allocation_churn},
        {"allocation-churn/ahead", allocation_churn_ahead},
        {"leak", leak},
        {"wait-per-launch", wait_per_launch},
        {"wait-per-launch/polls", poll_per_launch},
        {"no-overlap", no_overlap},
        {"object-churn", object_churn},
        {"object-churn/contexts", context_churn},
        {"repeated-upload", repeated_upload},
        {"launch-bound", launch_bound},
        {"tiny-transfers", tiny_transfers},
        {"transfer-bound", transfer_bound},
        {"idle-gap", idle_gap},
        {"idle-gap/naps", short_naps},
        {"idle-gap/bystander", bystander},
        {"hot-kernel", hot_kernel},
        {"failed-call", failed_call},
        {"small-grid", small_grid},
        {"group-size", group_size},
        {"group-size/prime", prime_grid},
        {"low-occupancy", low_occupancy},
        {"spills", spills},
        {"bank-conflicts", bank_conflicts},
        {"uncoalesced", uncoalesced},
        {"divergence", divergence},
        {NULL, NULL}};
    fixed = argc > 2;
    const char *wanted = getenv("TWINS_PLATFORM");
    open_context(wanted ? wanted : "");
    cl_device_type type;
    cl_uint count;
    CHECK(clGetDeviceInfo(device, CL_DEVICE_TYPE, sizeof type, &type, NULL));
    CHECK(clGetDeviceInfo(device, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof count, &count, NULL));
    is_gpu = (type & CL_DEVICE_TYPE_GPU) != 0;
    units = count;
    if (argc == 1) return list_measurable(), 0;
    host = calloc(1, BYTES);
    queue = new_queue(0);
    program = build(SOURCE, "");
    data = allocate(BYTES);
    run_scenario(scenarios, argv[1]);
    CHECK(clFinish(queue));
    return 0;
}
