/* Launches to capture and replay: captured SCENARIO [PLATFORM]. Each prints a sum of its results. */
#include "opencl_common.h"

enum { N = 4096 };

static cl_command_queue queue;
static cl_uint numbers[2 * N];

static cl_program from_source(const char *source) {
    return CHECKED(clCreateProgramWithSource(context, 1, &source, NULL, &status));
}

static cl_kernel kernel_of(cl_program built, const char *name) {
    return CHECKED(clCreateKernel(built, name, &status));
}

static cl_kernel build(const char *source, const char *options, const char *name) {
    program = from_source(source);
    CHECK(clBuildProgram(program, 1, &device, options, NULL, NULL));
    return kernel_of(program, name);
}

static cl_mem filled(cl_mem_flags flags, size_t count) {
    flags |= CL_MEM_COPY_HOST_PTR;
    return CHECKED(clCreateBuffer(context, flags, 4 * count, numbers, &status));
}

#define SET(kernel, position, value) CHECK(clSetKernelArg(kernel, position, sizeof(value), &(value)))

static void run(cl_kernel kernel, size_t items, size_t group) {
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, group ? &group : NULL, 0, NULL, NULL));
}

static void print_numbers(size_t count) {
    cl_uint sum = 0;
    for (size_t i = 0; i < count; i++) sum = 31 * sum + numbers[i];
    printf("sum %u\n", sum);
}

static void print(cl_mem buffer, size_t count) {
    CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 4 * count, numbers, 0, NULL, NULL));
    print_numbers(count);
}

/* Every kind of argument but images and SVM. `again` is another view of what `out` writes. */
static void arguments(void) {
    cl_kernel kernel = build(
        "typedef struct { int add; char flag; long wide; } Extra;\n"
        "constant int TABLE[4] = {3, 1, 4, 1};\n"
        "kernel void mix_up(global uint *out, global uint *again, global const uint *hidden,\n"
        "                   constant uint *weights, global uint *none, local uint *tile,\n"
        "                   local uchar *more, Extra extra, int4 vector) {\n"
        "  local uint own[32];\n"
        "  int x = get_global_id(0) - 32, y = get_global_id(1) - 5, i = 64 * y + x;\n"
        "  int l = 8 * get_local_id(1) + get_local_id(0);\n"
        "  tile[l] = hidden[i]; more[l] = l; own[l] = weights[l] * TABLE[l % 4];\n"
        "  barrier(CLK_LOCAL_MEM_FENCE);\n"
        "  out[1024 + i] = tile[31 - l] + more[31 - l] + own[31 - l] + extra.add + extra.wide;\n"
        "  barrier(CLK_GLOBAL_MEM_FENCE);\n"
        "  again[i] += vector.w + (none == 0) + 10 * get_work_dim() + 100 * get_num_groups(1)\n"
        "      + 1000 * get_group_id(1) + get_global_size(0) + get_global_offset(1);\n"
        "}",
        "", "mix_up");
    cl_mem root = filled(0, 2 * N), views[2], none = NULL;
    cl_mem hidden = filled(CL_MEM_HOST_NO_ACCESS, N), weights = filled(CL_MEM_READ_ONLY, 32);
    /* NVIDIA gives each view memory of its own unless their parent is on the device. */
    CHECK(clEnqueueCopyBuffer(queue, hidden, root, 0, 0, 4 * N, 0, NULL, NULL));
    CHECK(clFinish(queue));
    const cl_buffer_region regions[] = {{4096, 8192}, {8192, 8192}};
    for (int i = 0; i < 2; i++) {
        views[i] = CHECKED(clCreateSubBuffer(root, 0, CL_BUFFER_CREATE_TYPE_REGION, &regions[i], &status));
        SET(kernel, i, views[i]);
    }
    const struct { cl_int add; cl_char flag; cl_long wide; } extra = {7, 1, 900};
    const cl_int4 vector = {{1, 2, 3, 4}};
    SET(kernel, 2, hidden);
    SET(kernel, 3, weights);
    SET(kernel, 4, none);
    CHECK(clSetKernelArg(kernel, 5, 128, NULL));
    CHECK(clSetKernelArg(kernel, 6, 32, NULL));
    SET(kernel, 7, extra);
    SET(kernel, 8, vector);
    const size_t offset[] = {32, 5}, items[] = {64, 16}, group[] = {8, 4};
    for (int i = 0; i < 3; i++)
        CHECK(clEnqueueNDRangeKernel(queue, kernel, 2, offset, items, group, 0, NULL, NULL));
    print(root, 2 * N);
}

static cl_mem image(cl_mem_flags flags, cl_channel_type type, cl_image_desc description) {
    const cl_image_format format = {CL_RGBA, type};
    void *pixels = flags & CL_MEM_COPY_HOST_PTR ? numbers : NULL;
    return CHECKED(clCreateImage(context, flags, &format, &description, pixels, &status));
}

static void images(void) {
    cl_kernel kernel = build(
        "kernel void blend(read_only image2d_t flat, sampler_t sampler, read_only image3d_t box,\n"
        "                  read_only image1d_array_t rows, write_only image2d_t out) {\n"
        "  int2 at = (int2)(get_global_id(0), get_global_id(1));\n"
        "  uint4 sum = read_imageui(flat, sampler, at + 3) + read_imageui(rows, sampler, at % 4)\n"
        "      + read_imageui(box, sampler, (int4)(at % 4, at.x % 3, 0));\n"
        "  write_imageui(out, at, sum);\n"
        "}",
        "", "blend");
    const cl_mem_flags input = CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR;
    const cl_image_desc square = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 16, .image_height = 16};
    const cl_image_desc cube = {.image_type = CL_MEM_OBJECT_IMAGE3D, .image_width = 4, .image_height = 4, .image_depth = 3};
    const cl_image_desc stack = {.image_type = CL_MEM_OBJECT_IMAGE1D_ARRAY, .image_width = 4, .image_array_size = 4};
    cl_image_desc padded = square;
    padded.image_row_pitch = 128;
    cl_mem flat = image(input, CL_UNSIGNED_INT8, padded), rows = image(input, CL_UNSIGNED_INT16, stack);
    cl_mem box = image(input | CL_MEM_HOST_NO_ACCESS, CL_UNSIGNED_INT8, cube);
    cl_mem out = image(CL_MEM_WRITE_ONLY, CL_UNSIGNED_INT32, square);
    cl_sampler sampler = CHECKED(clCreateSampler(context, CL_FALSE, CL_ADDRESS_CLAMP_TO_EDGE, CL_FILTER_NEAREST, &status));
    SET(kernel, 0, flat);
    SET(kernel, 1, sampler);
    SET(kernel, 2, box);
    SET(kernel, 3, rows);
    SET(kernel, 4, out);
    const size_t origin[3] = {0}, region[] = {16, 16, 1};
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, region, NULL, 0, NULL, NULL));
    CHECK(clEnqueueReadImage(queue, out, CL_TRUE, origin, region, 0, 0, numbers, 0, NULL, NULL));
    print_numbers(1024);
}

/* For GPUs: a blur between images of normalized bytes, with its loads on line 5. */
static void blur(void) {
    cl_kernel kernel = build(
        "constant sampler_t EDGE = CLK_ADDRESS_CLAMP_TO_EDGE;\n"
        "kernel void blur(read_only image2d_t in, write_only image2d_t out) {\n"
        "  int2 at = (int2)(get_global_id(0), get_global_id(1));\n"
        "  float4 sum = 0;\n"
        "  for (int i = 0; i < 20 * get_image_width(in); i++) sum = sum / 2 + read_imagef(in, EDGE, at + i % 9);\n"
        "  write_imagef(out, at, sum / 2);\n"
        "}",
        "", "blur");
    const cl_image_desc square = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 64, .image_height = 64};
    cl_mem in = image(CL_MEM_COPY_HOST_PTR, CL_UNORM_INT8, square), out = image(0, CL_UNORM_INT8, square);
    const size_t origin[3] = {0}, region[] = {64, 64, 1};
    SET(kernel, 0, in);
    SET(kernel, 1, out);
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, region, NULL, 0, NULL, NULL));
    CHECK(clEnqueueReadImage(queue, out, CL_TRUE, origin, region, 0, 0, numbers, 0, NULL, NULL));
    print_numbers(N);
}

/* Launches 1 and 2 have the same images. From then on, the two change places each time. */
static void frames(void) {
    cl_kernel kernel = build(
        "kernel void brighten(read_only image2d_t in, write_only image2d_t out) {\n"
        "  int2 at = (int2)(get_global_id(0), get_global_id(1));\n"
        "  write_imageui(out, at, read_imageui(in, at) + 1);\n}",
        "", "brighten");
    const cl_image_desc square = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 64, .image_height = 64};
    cl_mem pair[] = {image(CL_MEM_COPY_HOST_PTR, CL_UNSIGNED_INT8, square),
                     image(CL_MEM_COPY_HOST_PTR, CL_UNSIGNED_INT8, square)};
    const size_t origin[3] = {0}, region[] = {64, 64, 1};
    for (int i = 0; i < 4; i++) {
        SET(kernel, 0, pair[i == 2]);
        SET(kernel, 1, pair[i != 2]);
        CHECK(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, region, NULL, 0, NULL, NULL));
        CHECK(clFinish(queue));
    }
    CHECK(clEnqueueReadImage(queue, pair[1], CL_TRUE, origin, region, 0, 0, numbers, 0, NULL, NULL));
    print_numbers(N);
}

static const char *ADD = "kernel void add(global uint *to, global const uint *from) {\n"
                         "  to[get_global_id(0)] += from[get_global_id(0)];\n}";

static void shared_memory(cl_svm_mem_flags flags, int holds_pointer) {
    cl_kernel kernel = build(ADD, "", "add");
    cl_uint *all = clSVMAlloc(context, CL_MEM_READ_WRITE | flags, sizeof numbers, 0);
    if (holds_pointer) memcpy(numbers, &all, sizeof all);
    CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, all, numbers, sizeof numbers, 0, NULL, NULL));
    CHECK(clSetKernelArgSVMPointer(kernel, 0, all + N + 3));
    CHECK(clSetKernelArgSVMPointer(kernel, 1, all + 2));
    run(kernel, N / 2, 64);
    CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, numbers, all + N, 4 * N, 0, NULL, NULL));
    print_numbers(N);
}

static void svm(void) { shared_memory(0, 0); }
static void svm_with_pointers(void) { shared_memory(0, 1); }
static void svm_with_atomics(void) { shared_memory(CL_MEM_SVM_FINE_GRAIN_BUFFER | CL_MEM_SVM_ATOMICS, 0); }

/* Two units, a header given by name, and `on_disk.h` from the directory `headers`. */
static void linked(void) {
    cl_program header = from_source("typedef float real;\nreal twice(real x);\n"), units[] = {
        from_source("#include \"api/math.h\"\nreal twice(real x) { return FACTOR * x; }\n"),
        from_source("#include \"api/math.h\"\n#include <on_disk.h>\n"
                    "kernel void scale(global real *x) { x[get_global_id(0)] = twice(get_global_id(0)) + EXTRA; }\n")};
    const char *name = "api/math.h", *options[] = {"-DFACTOR=2", "-I headers"};
    for (int i = 0; i < 2; i++)
        CHECK(clCompileProgram(units[i], 1, &device, options[i], 1, &header, &name, NULL, NULL));
    cl_kernel kernel = kernel_of(CHECKED(clLinkProgram(context, 1, &device, "", 2, units, NULL, NULL, &status)), "scale");
    cl_mem x = filled(0, N);
    SET(kernel, 0, x);
    run(kernel, N, 64);
    print(x, N);
}

static void run_add(cl_kernel kernel) {
    cl_mem to = filled(0, N), from = filled(0, N);
    SET(kernel, 0, to);
    SET(kernel, 1, from);
    run(kernel, N, 64);
    print(to, N);
}

/* Builds from source only if the file `cache` is missing. */
static void cached(void) {
    static unsigned char storage[1 << 22];
    const unsigned char *binary = storage;
    size_t size;
    FILE *file = fopen("cache", "rb");
    if (file) {
        size = fread(storage, 1, sizeof storage, file);
    } else {
        build(ADD, "", "add");
        CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
        CHECK(size <= sizeof storage ? CL_SUCCESS : CL_OUT_OF_HOST_MEMORY);
        CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
        fwrite(storage, 1, size, file = fopen("cache", "wb"));
    }
    fclose(file);
    program = CHECKED(clCreateProgramWithBinary(context, 1, &device, &size, &binary, NULL, &status));
    CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
    run_add(kernel_of(program, "add"));
}

/* The launch waits for an upload that waits for a user event, and another queue overwrites its
 * output right after it. Then the program dies. */
static void gated(void) {
    cl_kernel kernel = build(ADD, "", "add");
    cl_command_queue unordered = new_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE);
    cl_mem to = filled(0, N), from = filled(0, N), kept = filled(0, N);
    cl_event gate = new_gate(), uploaded, added;
    const cl_uint seven = 7, zero = 0;
    const size_t items = N;
    SET(kernel, 0, to);
    SET(kernel, 1, from);
    CHECK(clEnqueueFillBuffer(unordered, from, &seven, 4, 0, 4 * N, 1, &gate, &uploaded));
    CHECK(clEnqueueNDRangeKernel(unordered, kernel, 1, NULL, &items, NULL, 1, &uploaded, &added));
    CHECK(clEnqueueCopyBuffer(queue, to, kept, 0, 0, 4 * N, 1, &added, NULL));
    CHECK(clEnqueueFillBuffer(queue, to, &zero, 4, 0, 4 * N, 0, NULL, NULL));
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clFlush(unordered));
    print(kept, N);
    cl_command_type type;
    cl_ulong start, end;
    CHECK(clGetEventInfo(added, CL_EVENT_COMMAND_TYPE, sizeof type, &type, NULL));
    CHECK(clGetEventProfilingInfo(added, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL));
    CHECK(clGetEventProfilingInfo(added, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL));
    printf("a kernel: %d, timed: %d\n", type == CL_COMMAND_NDRANGE_KERNEL, end > start);
    fflush(stdout);
    _Exit(7);
}

/* Each group writes one sum, so the results depend on the size of a group. */
static void reduction(void) {
    cl_kernel kernel = build(
        "kernel void partial(global const uint *in, global uint *sums, local uint *tile) {\n"
        "  int l = get_local_id(0);\n"
        "  tile[l] = in[get_global_id(0)];\n"
        "  barrier(CLK_LOCAL_MEM_FENCE);\n"
        "  uint sum = 0;\n"
        "  for (int i = 0; i < get_local_size(0); i++) sum += tile[i];\n"
        "  if (l == 0) sums[get_group_id(0)] = sum;\n"
        "}",
        "", "partial");
    cl_mem in = filled(0, N), sums = filled(0, N / 128);
    SET(kernel, 0, in);
    SET(kernel, 1, sums);
    CHECK(clSetKernelArg(kernel, 2, 4 * 128, NULL));
    run(kernel, N, 128);
    print(sums, N / 128);
}

/* `find` searches a sorted list from its start, on line 5, and gives the same results each time.
 * `touch` is launched more often, and takes far less time. */
static void search(void) {
    cl_kernel find = build(
        "kernel void find(global const uint *sorted, global uint *found, int count) {\n"
        "  uint wanted = sorted[count - 1 - get_global_id(0) % (count / 2)];\n"
        "  if (wanted < 1 && wanted > 2) printf(\"</td><script>alert(1)</script>\");\n"
        "  int at = 0;\n"
        "  while (sorted[at] < wanted) at++;\n"
        "  found[get_global_id(0)] = at;\n"
        "}\n"
        "kernel void touch(global uint *x) { x[0] += 0; }",
        "", "find");
    cl_kernel touch = kernel_of(program, "touch");
    cl_mem sorted = filled(0, 2 * N), found = filled(0, N);
    const cl_int count = 2 * N;
    SET(find, 0, sorted);
    SET(find, 1, found);
    SET(find, 2, count);
    SET(touch, 0, found);
    for (int i = 0; i < 12; i++) run(i % 3 ? touch : find, i % 3 ? 1 : N, i % 3 ? 1 : 64);
    print(found, N);
}

/* 2^20 work-items make 1000 multiply-adds each, and as many integer multiplications. */
static void arithmetic(void) {
    cl_kernel kernel = build(
        "kernel void spin(global float *out, float x) {\n"
        "  float sum = as_float((int)get_global_id(0)); uint mixed = get_global_id(0);\n"
        "  for (int i = 0; i < 1000; i++) { sum = fma(sum, x, 1.0f); mixed = mixed * mixed + i; }\n"
        "  out[get_global_id(0)] = mixed ? sum : 0;\n"
        "}",
        "", "spin");
    cl_mem out = CHECKED(clCreateBuffer(context, 0, 4 << 20, NULL, &status));
    const cl_float x = 0.5f;
    SET(kernel, 0, out);
    SET(kernel, 1, x);
    for (int i = 0; i < 30; i++) run(kernel, 1 << 20, 0);
    print(out, N);
}

/* For CPUs: its results differ from launch to launch. */
static void unstable(void) {
    run_add(build("kernel void add(global uint *to, global const uint *from) {\n"
                  "  to[get_global_id(0)] = __builtin_readcyclecounter();\n}",
                  "", "add"));
}

/* Launch 2 is queued behind launch 1. The other two follow a pause, and while they run the host
 * computes, and then sleeps. The last one also follows an upload. */
static void paced(void) {
    cl_kernel kernel = build("kernel void steps(global uint *x, global const uint *count) {\n"
                             "  for (int i = 0; i < *count; i++) x[get_global_id(0)] *= x[get_global_id(0)] + i;\n}",
                             "", "steps");
    numbers[0] = 20000;
    cl_mem x = filled(0, N), count = filled(0, 1);
    cl_event gate = new_gate(), event;
    const struct timespec pause = {0, 30000000};
    const size_t items = N;
    SET(kernel, 0, x);
    SET(kernel, 1, count);
    for (int i = 0; i < 2; i++) CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 1, &gate, NULL));
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    for (int sleeps = 0; sleeps < 2; sleeps++) {
        CHECK(clFinish(queue));
        nanosleep(&pause, NULL);
        if (sleeps) CHECK(clEnqueueWriteBuffer(queue, count, CL_TRUE, 0, 4, numbers, 0, NULL, NULL));
        CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, &event));
        CHECK(clFlush(queue));
        for (cl_int state = CL_QUEUED; state > CL_COMPLETE;) {
            if (sleeps) nanosleep(&pause, NULL);
            CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL));
        }
    }
    print(x, N);
}

/* For CPUs: it ends only where its buffer has this address, and so not in a replay. */
static void endless_replay(void) {
    static _Alignas(4096) cl_uint own[N] = {1};
    cl_kernel kernel = build("kernel void stay(volatile global uint *x, ulong at) { while ((ulong)x != at && *x) {} }", "", "stay");
    cl_mem x = CHECKED(clCreateBuffer(context, CL_MEM_USE_HOST_PTR, sizeof own, own, &status));
    const cl_ulong at = (uintptr_t)own;
    SET(kernel, 0, x);
    SET(kernel, 1, at);
    run(kernel, 1, 1);
    print(x, 1);
}

#include "captured_refusals.h"

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {
        SCENARIO(arguments), SCENARIO(images), SCENARIO(svm),        SCENARIO(svm_with_pointers),
        SCENARIO(linked),    SCENARIO(cached), SCENARIO(gated),      SCENARIO(reduction),
        SCENARIO(search),    SCENARIO(unstable), SCENARIO(arithmetic), SCENARIO(blur),
        SCENARIO(given_queue), SCENARIO(default_queue), SCENARIO(unused_queue), SCENARIO(piped),
        SCENARIO(mipmap),    SCENARIO(opengl), SCENARIO(system_svm), SCENARIO(system_svm_allowed),
        SCENARIO(variables), SCENARIO(svm_with_atomics), SCENARIO(paced), SCENARIO(endless_replay),
        SCENARIO(system_svm_named), SCENARIO(nvidia_buffer), SCENARIO(unified_memory), SCENARIO(no_items),
        SCENARIO(cancelled), SCENARIO(abandoned), SCENARIO(frames), {NULL, NULL}};
    for (int i = 0; i < 2 * N; i++) numbers[i] = 3 * i + 1;
    open_context(argc > 2 ? argv[2] : "");
    queue = new_queue(0);
    run_scenario(scenarios, argc > 1 ? argv[1] : "");
    return 0;
}
