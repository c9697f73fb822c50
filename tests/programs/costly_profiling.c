/* costly_profiling LAUNCHES MICROSECONDS
 *
 * Launches a kernel on a queue without profiling. The driver is changed so that each launch and
 * fill on a queue with profiling takes so much longer: a known cost for a tracer to find.
 */
#include "opencl_common.h"
#include <CL/cl_icd.h>
#include <sys/mman.h>

static cl_icd_dispatch real;
static uint64_t cost_ns;

static void charge(cl_command_queue queue) {
    cl_command_queue_properties properties;
    CHECK(real.clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL));
    const uint64_t end = now_ns() + (properties & CL_QUEUE_PROFILING_ENABLE ? cost_ns : 0);
    while (now_ns() < end) continue;
}

static cl_int costly_fill(cl_command_queue queue, cl_mem buffer, const void *pattern, size_t pattern_size,
                          size_t offset, size_t size, cl_uint count, const cl_event *waits, cl_event *event) {
    charge(queue);
    return real.clEnqueueFillBuffer(queue, buffer, pattern, pattern_size, offset, size, count, waits, event);
}

static cl_int costly_launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offset,
                            const size_t *global, const size_t *local, cl_uint count, const cl_event *waits,
                            cl_event *event) {
    charge(queue);
    return real.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, count, waits, event);
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    cost_ns = 1000 * strtoull(argv[2], NULL, 10);
    open_device("");

    /* Each of a driver's objects begins with its table of functions. */
    cl_icd_dispatch *driver = *(cl_icd_dispatch **)context;
    const uintptr_t page = (uintptr_t)driver & ~(uintptr_t)4095;
    CHECK(mprotect((void *)page, (uintptr_t)(driver + 1) - page, PROT_READ | PROT_WRITE));
    real = *driver;
    driver->clEnqueueFillBuffer = costly_fill;
    driver->clEnqueueNDRangeKernel = costly_launch;

    cl_command_queue queue = new_queue(0);
    for (int launched = 1; launched <= atoi(argv[1]); launched++) {
        launch(queue, tick, NULL, NULL);
        if (launched % 100 == 0) CHECK(clFinish(queue));
    }
    CHECK(clFinish(queue));
}
