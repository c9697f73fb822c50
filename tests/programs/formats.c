/* Has something for every part of every format: builds, memory, an upload without a command,
 * ranges, two kernels, a failed call, and a name that tries to be markup, SQL and a formula. */
#include "opencl_common.h"

__attribute__((weak)) int roctxRangePushA(const char *);
__attribute__((weak)) int roctxRangePop(void);

int main(void) {
    static char input[1 << 20];
    open_device("");
    cl_command_queue queue = new_queue(0);
    cl_kernel tock = new_kernel("tock");
    cl_mem buffer =
        CHECKED(clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof input, input, &status));
    roctxRangePushA("=</script><img src=x onerror=alert(1)>'); DROP TABLE x; --");
    for (int step = 0; step < 6; step++) {
        roctxRangePushA("step");
        launch(queue, tick, NULL, NULL);
        CHECK(clFinish(queue));
        roctxRangePop();
    }
    roctxRangePop();
    launch(queue, tock, NULL, NULL);
    CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 4096, input, 0, NULL, NULL));
    CHECK(clReleaseMemObject(buffer));
    return clBuildProgram(NULL, 0, NULL, NULL, NULL, NULL) != CL_INVALID_PROGRAM;
}
