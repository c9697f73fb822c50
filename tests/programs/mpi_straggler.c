/* mpi_straggler STEPS LATE LOG_MS [ROUNDS LATE_ROUNDS]: in each step every rank runs a kernel of
 * ROUNDS and joins a reduction. Rank LATE also spends LOG_MS in write_log, and its kernel has
 * LATE_ROUNDS. Each rank prints what it measured itself. */
#include "opencl_common.h"
#include <mpi.h>

__attribute__((noinline)) static uint64_t write_log(long ms) {
    const uint64_t start = now_ns();
    nanosleep(&(struct timespec){ms / 1000, ms % 1000 * 1000000}, NULL);
    return now_ns() - start;
}

static cl_ulong profiled(cl_event event, cl_profiling_info what) {
    cl_ulong time;
    CHECK(clGetEventProfilingInfo(event, what, sizeof time, &time, NULL));
    return time;
}

int main(int argc, char **argv) {
    const char *source = "kernel void relax(global uint *n, uint rounds) {"
                         "  uint x = *n; while (rounds--) x = x * x + rounds; *n = x; }";
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const int steps = atoi(argv[1]), is_late = rank == atoi(argv[2]);
    const cl_uint rounds = argc > 5 ? atoi(argv[4 + is_late]) : 1;
    open_context("");
    program = CHECKED(clCreateProgramWithSource(context, 1, &source, NULL, &status));
    CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
    ticks = CHECKED(clCreateBuffer(context, 0, sizeof rounds, NULL, &status));
    cl_kernel relax = new_kernel("relax");
    CHECK(clSetKernelArg(relax, 1, sizeof rounds, &rounds));
    cl_command_queue queue = new_queue(CL_QUEUE_PROFILING_ENABLE);

    MPI_Barrier(MPI_COMM_WORLD);
    unsigned long kernel_ns = 0, log_ns = 0, mpi_ns = 0, start = now_ns();
    for (int step = 0; step < steps; step++) {
        if (step > 0) {
            log_ns += is_late ? write_log(atol(argv[3])) : 0;
            const uint64_t before = now_ns();
            int one = 1, all;
            MPI_Allreduce(&one, &all, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
            mpi_ns += now_ns() - before;
        }
        cl_event event;
        launch(queue, relax, NULL, &event);
        CHECK(clFinish(queue));
        kernel_ns += profiled(event, CL_PROFILING_COMMAND_END) - profiled(event, CL_PROFILING_COMMAND_START);
        CHECK(clReleaseEvent(event));
    }
    printf("{\"rank\": %d, \"loop_ns\": %lu, \"kernel_ns\": %lu, \"log_ns\": %lu, \"mpi_ns\": %lu}\n", rank,
           (unsigned long)(now_ns() - start), kernel_ns, log_ns, mpi_ns);
    return MPI_Finalize();
}
