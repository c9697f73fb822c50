// Holds the device back in four ways, in ROUNDS turns, and prints how long each way took in all.
// Its arguments are ROUNDS and the milliseconds of each way. A bystander waits throughout.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <sys/epoll.h>
#include <thread>
#include <unistd.h>

#define OWN __attribute__((noinline)) static void
using Clock = std::chrono::steady_clock;

static long step_us;
static int requests[2], answers[2];
static std::mutex mutex;
static std::atomic<bool> is_over;

static void require(bool is_so, const char *what) {
    if (!is_so) {
        std::perror(what);
        std::exit(1);
    }
}

__attribute__((always_inline)) static inline double churn(double value) {
    for (int i = 0; i < 2000; i++)
        value = value * 0.999 + 1;
    return value;
}

OWN compute() {
    static volatile double value;
    for (auto end = Clock::now() + std::chrono::microseconds(2 * step_us); Clock::now() < end;)
        value = churn(value);
}

OWN doze() { require(usleep(step_us) == 0, "usleep"); }

OWN receive() {
    char byte = 'r';
    require(write(requests[1], &byte, 1) == 1 && read(answers[0], &byte, 1) == 1, "receive");
}

OWN take_lock() { std::lock_guard<std::mutex> guard(mutex); }

// Answers late, or answers at once and keeps the lock.
static void serve() {
    for (char byte; read(requests[0], &byte, 1) == 1;) {
        std::lock_guard<std::mutex> guard(mutex);
        usleep(byte == 'r' ? step_us : 0);
        require(write(answers[1], &byte, 1) == 1, "answer");
        usleep(byte == 'l' ? step_us : 0);
    }
}

// Stopping a thread to read its stack would make this call fail.
OWN bystander() {
    epoll_event event;
    for (int none = epoll_create1(0); !is_over;)
        require(epoll_wait(none, &event, 1, 20) == 0, "epoll_wait");
}

int main(int, char **argv) {
    const int rounds = std::atoi(argv[1]);
    step_us = 1000 * std::atol(argv[2]) / rounds;
    cl_platform_id platform;
    cl_device_id device;
    clGetPlatformIDs(1, &platform, nullptr);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr);
    cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, nullptr);
    const char *source = "kernel void tick() {}";
    cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, nullptr);
    clBuildProgram(program, 1, &device, "", nullptr, nullptr);
    cl_kernel tick = clCreateKernel(program, "tick", nullptr);
    auto use_device = [&] {
        const size_t one = 1;
        cl_int error = clEnqueueNDRangeKernel(queue, tick, 1, nullptr, &one, &one, 0, nullptr, nullptr);
        require(error == CL_SUCCESS && clFinish(queue) == CL_SUCCESS, "launch");
    };
    require(pipe(requests) == 0 && pipe(answers) == 0, "pipe");
    std::thread server(serve), other(bystander);
    void (*const ways[])() = {compute, doze, receive, take_lock};
    Clock::duration totals[4] = {};
    use_device();
    for (int round = 0; round < rounds; round++) {
        for (int way = 0; way < 4; way++) {
            char byte = 'l';
            if (ways[way] == take_lock)
                require(write(requests[1], &byte, 1) == 1 && read(answers[0], &byte, 1) == 1, "ask");
            auto start = Clock::now();
            ways[way]();
            totals[way] += Clock::now() - start;
            use_device();
        }
    }
    is_over = true;
    close(requests[1]);
    server.join();
    other.join();
    for (auto total : totals)
        std::printf("%ld\n", long(std::chrono::nanoseconds(total).count()));
}
