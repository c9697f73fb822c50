/* mpi_ranks ENDING: each rank launches ten kernels; then rank 1 ends as told while the others wait. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <mpi.h>
#include <signal.h>
#include <string.h>

int main(int argc, char **argv) {
    const char *source = "kernel void tick() {}";
    const size_t one = 1;
    cl_platform_id platform;
    cl_device_id device;
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    clBuildProgram(program, 0, NULL, "", NULL, NULL);
    cl_kernel tick = clCreateKernel(program, "tick", NULL);
    for (int i = 0; i < 10; i++) clEnqueueNDRangeKernel(queue, tick, 1, NULL, &one, &one, 0, NULL, NULL);
    clFinish(queue);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1 && strcmp(argv[1], "dies") == 0) raise(SIGKILL);
    if (rank == 1 && strcmp(argv[1], "aborts") == 0) MPI_Abort(MPI_COMM_WORLD, 7);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
