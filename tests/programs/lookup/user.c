/* A library that launches three kernels, with whatever OpenCL it is linked to. */
#include "../opencl_common.h"

void work(void) {
    char name[256];
    open_device("");
    CHECK(clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof name, name, NULL));
    printf("platform %s, ", name);
    cl_command_queue queue = new_queue(0);
    for (int i = 0; i < 3; i++)
        launch(queue, tick, NULL, NULL);
    printf("status %d\n", clFinish(queue));
}
