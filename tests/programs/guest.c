/* guest SCENARIO [ARGUMENTS]: programs that do to their own process what a profiler may not expect. */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static cl_device_id device;
static cl_context context;
static cl_program program;
static cl_command_queue queue;

static void set_up(void) {
    const char *source = "kernel void tick() {}"
                         "kernel void first_with_a_name_of_ordinary_length() {}"
                         "kernel void second_with_a_name_of_ordinary_length() {}";
    cl_platform_id platform;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    queue = clCreateCommandQueue(context, device, 0, NULL);
    program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    if (clBuildProgram(program, 0, NULL, "", NULL, NULL) != CL_SUCCESS) exit(3);
}

static void run(const char *name, int launches) {
    const size_t one = 1;
    cl_kernel kernel = clCreateKernel(program, name, NULL);
    while (launches--) clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, 0, NULL, NULL);
    clFinish(queue);
    clReleaseKernel(kernel);
}

static void *launch(void *unused) {
    for (int i = 0; i < 4; i++) run("tick", 256);
    return unused;
}

static int threads(void) {
    pthread_t other;
    pthread_create(&other, NULL, launch, NULL);
    launch(NULL);
    return pthread_join(other, NULL);
}

/* As a daemon does. Its next file gets descriptor 2, and then the recording cannot grow. */
static int closes_stderr(void) {
    close(2);
    int file = open("data.txt", O_WRONLY | O_CREAT | O_TRUNC, 0644);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3});
    run("tick", 1000);
    return file != 2 || write(file, "result\n", 7) != 7;
}

static int room_returns(void) {
    struct rlimit usual, none;
    getrlimit(RLIMIT_NOFILE, &usual);
    none = usual, none.rlim_cur = 0;
    setrlimit(RLIMIT_NOFILE, &none);
    for (int i = 0; i < 400; i++) clReleaseCommandQueue(clCreateCommandQueue(context, device, 0, NULL));
    setrlimit(RLIMIT_NOFILE, &usual);
    run("first_with_a_name_of_ordinary_length", 1000);
    run("second_with_a_name_of_ordinary_length", 1000);
    return 0;
}

/* While the request is waiting, counting starts and the recording has to grow. On PoCL, none of
 * these calls is a cancellation point. */
static void *works_until_cancelled(void *has_finished) {
    const size_t one = 1;
    cl_kernel kernel = clCreateKernel(program, "tick", NULL);
    pthread_cancel(pthread_self());
    queue = clCreateCommandQueue(context, device, 0, NULL);
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, 0, NULL, NULL);
    for (int i = 0; i < 20000; i++) clGetContextInfo(context, 0, 0, NULL, NULL);
    *(int *)has_finished = 1;
    pthread_testcancel();
    return NULL;
}

static int cancels(void) {
    pthread_t thread;
    int has_finished = 0;
    void *result;
    pthread_create(&thread, NULL, works_until_cancelled, &has_finished);
    pthread_join(thread, &result);
    run("tick", 1);
    return !has_finished || result != PTHREAD_CANCELED;
}

/* Launches as often as each line of input says, and answers with the total. */
static int serves(void) {
    int launches, total = 0;
    puts("ready");
    while (fflush(stdout) == 0 && scanf("%d", &launches) == 1) {
        run("tick", launches);
        printf("total %d\n", total += launches);
    }
    return 0;
}

/* While our sampler makes the recording grow, takes the numbers that a new descriptor would get. */
static int takes_low_numbers(void) {
    close(open("data", O_RDWR | O_CREAT, 0600));
    for (int i = 0; i < 5000; i++) {
        int file = open("data", O_RDWR), copy = dup2(file, file + 1);
        close(file);
        usleep(30);
        if (copy >= 0) close(copy);
    }
    return lseek(open("data", O_RDONLY), 0, SEEK_END) != 0;
}

int main(int argc, char **argv) {
    const char *scenario = argc > 1 ? argv[1] : "";
    set_up();
    if (strcmp(scenario, "serves") == 0) return serves();
    if (strcmp(scenario, "cancels") == 0) return cancels();
    run("tick", 1);
    if (strcmp(scenario, "takes_low_numbers") == 0) return takes_low_numbers();
    if (strcmp(scenario, "threads") == 0) return threads();
    if (strcmp(scenario, "closes_stderr") == 0) return closes_stderr();
    if (strcmp(scenario, "room_returns") == 0) return room_returns();
    if (strcmp(scenario, "main_thread_leaves") == 0) pthread_exit(NULL);
    return 2;
}
