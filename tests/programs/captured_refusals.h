/* The scenarios of captured.c that capture must refuse, with some that only look like them.
 * They use that file's queue and helpers. */
#include <CL/cl_gl.h>

/* Launches a kernel whose second parameter is `second`, which is set to the object `handle`. */
static void run_with(const char *second, const char *body, void *handle) {
    char source[300];
    snprintf(source, sizeof source, "kernel void odd(global uint *out, %s) { %s }", second, body);
    cl_kernel kernel = build(source, strstr(source, "queue") || strstr(source, "pipe") ? "-cl-std=CL2.0" : "", "odd");
    cl_mem out = filled(0, N);
    SET(kernel, 0, out);
    SET(kernel, 1, handle);
    run(kernel, 64, 64);
    /* Such a launch never ends on the simulator, which does not run the runtime's scheduler. */
    if (strstr(body, "enqueue_kernel")) _Exit(0);
    print(out, N);
}

static cl_command_queue device_queue(cl_queue_properties flags) {
    flags |= CL_QUEUE_ON_DEVICE | CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
    const cl_queue_properties properties[] = {CL_QUEUE_PROPERTIES, flags, 0};
    return CHECKED(clCreateCommandQueueWithProperties(context, device, properties, &status));
}

#define ENQUEUE(queue) "enqueue_kernel(" queue ", CLK_ENQUEUE_FLAGS_NO_WAIT, ndrange_1D(1), ^{ out[0]++; });"

static void given_queue(void) { run_with("queue_t queue", ENQUEUE("queue"), device_queue(0)); }

static void default_queue(void) {
    device_queue(CL_QUEUE_ON_DEVICE_DEFAULT);
    run_with("ulong unused", ENQUEUE("get_default_queue()"), NULL);
}

static void unused_queue(void) {
    device_queue(CL_QUEUE_ON_DEVICE_DEFAULT);
    run_with("ulong value", "out[0] = value;", NULL);
}

static void piped(void) {
    run_with("write_only pipe uint to", "write_pipe(to, out);", CHECKED(clCreatePipe(context, 0, 4, 64, NULL, &status)));
}

static void mipmap(void) {
    const cl_image_desc levels = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 16, .image_height = 16, .num_mip_levels = 3};
    run_with("read_only image2d_t in", "out[0] = read_imageui(in, (int2)0).x;", image(0, CL_UNSIGNED_INT8, levels));
}

static void opengl(void) {
    run_with("global uint *in", "out[0] = in[0];", CHECKED(clCreateFromGLBuffer(context, CL_MEM_READ_WRITE, 1, &status)));
}

static void system_svm(void) {
    cl_kernel kernel = build(ADD, "", "add");
    CHECK(clSetKernelArgSVMPointer(kernel, 0, numbers));
    CHECK(clSetKernelArgSVMPointer(kernel, 1, numbers + N));
    run(kernel, N, 64);
    CHECK(clFinish(queue));
    print_numbers(N);
}

static void system_svm_allowed(void) {
    cl_kernel kernel = build(ADD, "", "add");
    const cl_bool yes = CL_TRUE;
    CHECK(clSetKernelExecInfo(kernel, CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM, sizeof yes, &yes));
    run_add(kernel);
}

static void system_svm_named(void) {
    cl_kernel kernel = build(ADD, "", "add");
    const void *pointer = numbers;
    CHECK(clSetKernelExecInfo(kernel, CL_KERNEL_EXEC_INFO_SVM_PTRS, sizeof pointer, &pointer));
    run_add(kernel);
}

#define EXTENSION(name, result, ...) \
    result (*name)(__VA_ARGS__) = NULL; \
    *(void **)&name = clGetExtensionFunctionAddressForPlatform(platform, #name); \
    CHECK(name ? CL_SUCCESS : CL_INVALID_OPERATION)

static void nvidia_buffer(void) {
    EXTENSION(clCreateBufferNV, cl_mem, cl_context, cl_mem_flags, cl_bitfield, size_t, void *, cl_int *);
    run_with("global uint *in", "in[0] = 1;", CHECKED(clCreateBufferNV(context, CL_MEM_READ_WRITE, 0, 64, NULL, &status)));
}

static void unified_memory(void) {
    EXTENSION(clHostMemAllocINTEL, void *, cl_context, const cl_bitfield *, size_t, cl_uint, cl_int *);
    EXTENSION(clSetKernelArgMemPointerINTEL, cl_int, cl_kernel, cl_uint, const void *);
    cl_kernel kernel = build(ADD, "", "add");
    const void *memory = CHECKED(clHostMemAllocINTEL(context, NULL, 4 * N, 0, &status));
    for (int i = 0; i < 2; i++) CHECK(clSetKernelArgMemPointerINTEL(kernel, i, memory));
    run(kernel, N, 64);
    CHECK(clFinish(queue));
}

static cl_kernel ready_to_add(void) {
    cl_kernel kernel = build(ADD, "", "add");
    cl_mem both = filled(0, N);
    for (int i = 0; i < 2; i++) SET(kernel, i, both);
    return kernel;
}

static void no_items(void) { run(ready_to_add(), 0, 0); }

/* Gives the user event that a new launch waits for. */
static cl_event held_back(void) {
    const size_t items = N;
    cl_event gate = new_gate();
    CHECK(clEnqueueNDRangeKernel(queue, ready_to_add(), 1, NULL, &items, NULL, 1, &gate, NULL));
    return gate;
}

static void cancelled(void) {
    CHECK(clSetUserEventStatus(held_back(), CL_OUT_OF_RESOURCES));
    puts("still here");
}

static void abandoned(void) { held_back(); }

/* The second launch depends on what the first left in a variable at program scope. */
static void variables(void) {
    cl_kernel kernel = build("global uint calls;\n"
                             "kernel void add(global uint *to, global const uint *from) {\n"
                             "  if (get_global_id(0) == 0) to[0] = ++calls;\n}",
                             "-cl-std=CL3.0", "add");
    run_add(kernel);
    run_add(kernel);
}
