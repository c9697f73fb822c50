/* replayed SCENARIO...: kernels whose results change if they run twice. It prints a sum of them. */
#define CL_TARGET_OPENCL_VERSION 200
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(call)                                                        \
    do {                                                                   \
        cl_int failure = (call);                                           \
        if (failure) fprintf(stderr, "line %d: %d\n", __LINE__, failure), exit(1); \
    } while (0)

enum { ITEMS = 4096, BYTES = ITEMS * sizeof(cl_uint), ROUNDS = 3 };

static const char SOURCE[] =
    "kernel void step_on(global uint *a) { size_t i = get_global_id(0); a[i] = 3 * a[i] + i; }\n"
    "kernel void mix_in(global uint *a, global uint *b, local uint *l) {\n"
    "    size_t i = get_global_id(1) * get_global_size(0) + get_global_id(0);\n"
    "    l[get_local_id(0)] = a[i]; b[i] += l[get_local_id(0)] + 1; }\n"
    "// printf is only mentioned here.\n";

static cl_device_id device;
static cl_context context;
static cl_program program;
static cl_mem data;

static void build(const char *source, const char *options) {
    program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    CHECK(clBuildProgram(program, 1, &device, options, NULL, NULL));
}

static cl_command_queue new_queue(cl_command_queue_properties properties) {
    return clCreateCommandQueue(context, device, properties, NULL);
}

static cl_kernel on_data(const char *name) {
    cl_kernel kernel = clCreateKernel(program, name, NULL);
    CHECK(clSetKernelArg(kernel, 0, sizeof data, &data));
    return kernel;
}

static void launch(cl_command_queue queue, cl_kernel kernel, size_t first, size_t items, cl_event after, cl_event *event) {
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, &first, &items, NULL, after != NULL, after ? &after : NULL, event));
}

/* An offset, two dimensions, local memory, a sub-buffer that aliases, and a refused launch. */
static void shapes(cl_command_queue queue) {
    const cl_buffer_region upper = {BYTES / 2, BYTES / 2};
    const size_t grid[] = {64, ITEMS / 128}, group[] = {64, 1}, uneven[] = {63, 1};
    cl_mem half = clCreateSubBuffer(data, 0, CL_BUFFER_CREATE_TYPE_REGION, &upper, NULL);
    cl_kernel step = on_data("step_on"), mix = on_data("mix_in");
    CHECK(clSetKernelArg(mix, 1, sizeof half, &half));
    CHECK(clSetKernelArg(mix, 2, 64 * sizeof(cl_uint), NULL));
    for (int round = 0; round < ROUNDS; round++) {
        launch(queue, step, 1024, ITEMS - 1024, NULL, NULL);
        CHECK(clEnqueueNDRangeKernel(queue, mix, 2, NULL, grid, group, 0, NULL, NULL));
    }
    CHECK(!clEnqueueNDRangeKernel(queue, mix, 2, NULL, grid, uneven, 0, NULL, NULL));
}

static void *quarter(void *number) {
    cl_command_queue queue = new_queue(0);
    cl_kernel step = on_data("step_on");
    for (int round = 0; round < ROUNDS; round++) launch(queue, step, (size_t)number * ITEMS / 4, ITEMS / 4, NULL, NULL);
    CHECK(clFinish(queue));
    return NULL;
}

/* Each thread has a queue and a part of the one buffer. */
static void threads(void) {
    pthread_t all[4];
    for (size_t n = 0; n < 4; n++) CHECK(pthread_create(&all[n], NULL, quarter, (void *)n));
    for (size_t n = 0; n < 4; n++) CHECK(pthread_join(all[n], NULL));
}

static void out_of_order(void) {
    cl_command_queue queue = new_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_kernel step = on_data("step_on");
    cl_event last = NULL;
    for (int round = 0; round < ROUNDS; round++) launch(queue, step, 0, ITEMS, last, &last);
    CHECK(clWaitForEvents(1, &last));
}

/* The first two launches cannot run before their calls have returned. */
static void gated(cl_command_queue queue) {
    cl_event gate = clCreateUserEvent(context, NULL);
    cl_kernel step = on_data("step_on");
    launch(queue, step, 0, ITEMS, gate, NULL);
    launch(queue, step, 0, ITEMS, NULL, NULL);
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    launch(queue, step, 0, ITEMS, NULL, NULL);
}

static void svm(cl_command_queue queue) {
    void *memory = clSVMAlloc(context, 0, BYTES, 0);
    static cl_uint words[ITEMS];
    cl_kernel step = on_data("step_on");
    CHECK(clSetKernelArgSVMPointer(step, 0, memory));
    CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, memory, words, BYTES, 0, NULL, NULL));
    for (int round = 0; round < ROUNDS; round++) launch(queue, step, 0, ITEMS, NULL, NULL);
    CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, words, memory, BYTES, 0, NULL, NULL));
    CHECK(clEnqueueWriteBuffer(queue, data, CL_TRUE, 0, BYTES, words, 0, NULL, NULL));
}

/* The kernel reads the image through one argument, and writes it through another. */
static void image(cl_command_queue queue) {
    static cl_uint words[ITEMS];
    const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT32};
    const cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = ITEMS / 4, .image_height = 1};
    cl_mem pixels = clCreateImage(context, CL_MEM_COPY_HOST_PTR, &format, &shape, words, NULL);
    build("kernel void step_on(global uint *a, read_only image2d_t in, write_only image2d_t out) {\n"
          "    int2 at = (int2)(get_global_id(0), 0); uint4 v = read_imageui(in, at) + 1;\n"
          "    write_imageui(out, at, v); a[at.x] = v.x; }", "");
    cl_kernel step = on_data("step_on");
    for (cl_uint n = 1; n < 3; n++) CHECK(clSetKernelArg(step, n, sizeof pixels, &pixels));
    for (int round = 0; round < ROUNDS; round++) launch(queue, step, 0, ITEMS / 4, NULL, NULL);
}

static void once(cl_command_queue queue, const char *source, const char *options) {
    build(source, options);
    launch(queue, on_data("step_on"), 0, 1, NULL, NULL);
}

int main(int argc, char **argv) {
    static cl_uint words[ITEMS];
    cl_platform_id platform;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    data = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, BYTES, words, NULL);
    cl_command_queue queue = new_queue(0);
    build(SOURCE, "");
    for (int n = 1; n < argc; n++) {
        if (!strcmp(argv[n], "shapes")) shapes(queue);
        else if (!strcmp(argv[n], "threads")) threads();
        else if (!strcmp(argv[n], "out_of_order")) out_of_order();
        else if (!strcmp(argv[n], "gated")) gated(queue);
        else if (!strcmp(argv[n], "svm")) svm(queue);
        else if (!strcmp(argv[n], "image")) image(queue);
        else if (!strcmp(argv[n], "prints")) once(queue, "kernel void step_on(global uint *a) { printf(\"said %u\\n\", ++*a); }", "");
        else if (!strcmp(argv[n], "variable")) once(queue, "global uint n; kernel void step_on(global uint *a) { *a = ++n; }", "-cl-std=CL2.0");
        else return 2;
        CHECK(clEnqueueReadBuffer(queue, data, CL_TRUE, 0, BYTES, words, 0, NULL, NULL));
        cl_ulong sum = 0;
        for (int i = 0; i < ITEMS; i++) sum = 31 * sum + words[i];
        printf("%s %016llx\n", argv[n], (unsigned long long)sum);
    }
    return 0;
}
