/* lifecycle CODE_OBJECT SCENARIO COUNT
 *
 * Does to HSA queues what OpenCL and HIP never would. Every dispatch is three waves of 64. */
#include <fcntl.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "extended_dispatch.h"

#define CHECK(call)                                               \
    do {                                                          \
        if ((call) != HSA_STATUS_SUCCESS) {                       \
            fprintf(stderr, "lifecycle: line %d\n", __LINE__);    \
            exit(1);                                              \
        }                                                         \
    } while (0)

static const char *code_object;
static hsa_agent_t gpu;
static hsa_region_t kernarg_region;
static hsa_executable_t executable;
/* Kernel arguments: a pointer to the zero word after it. */
static uint64_t *arguments;

static hsa_status_t find_gpu(hsa_agent_t agent, void *unused) {
    (void)unused;
    hsa_device_type_t type;
    CHECK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
    if (type == HSA_DEVICE_TYPE_GPU) gpu = agent;
    return HSA_STATUS_SUCCESS;
}

static hsa_status_t find_kernarg(hsa_region_t region, void *unused) {
    (void)unused;
    uint32_t flags = 0;
    CHECK(hsa_region_get_info(region, HSA_REGION_INFO_GLOBAL_FLAGS, &flags));
    if (flags & HSA_REGION_GLOBAL_FLAG_KERNARG) kernarg_region = region;
    return HSA_STATUS_SUCCESS;
}

static void start_hsa(void) {
    CHECK(hsa_init());
    CHECK(hsa_iterate_agents(find_gpu, NULL));
    CHECK(hsa_agent_iterate_regions(gpu, find_kernarg, NULL));
    CHECK(hsa_memory_allocate(kernarg_region, 4096, (void **)&arguments));
    memset(arguments, 0, 4096);
    arguments[0] = (uintptr_t)&arguments[256];

    int file = open(code_object, O_RDONLY);
    hsa_code_object_reader_t reader;
    CHECK(hsa_code_object_reader_create_from_file(file, &reader));
    CHECK(hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL,
                                    &executable));
    CHECK(hsa_executable_load_agent_code_object(executable, gpu, reader, NULL, NULL));
    CHECK(hsa_executable_freeze(executable, NULL));
    close(file);
}

/* The smallest ring there is: seven counted dispatches overflow it. */
static hsa_queue_t *new_queue(void) {
    hsa_queue_t *queue;
    CHECK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, NULL, NULL, UINT32_MAX, UINT32_MAX, &queue));
    return queue;
}

static any_packet launch_of(const char *descriptor, hsa_signal_t done) {
    hsa_executable_symbol_t symbol;
    hsa_kernel_dispatch_packet_t packet = {
        .header = HSA_PACKET_TYPE_INVALID,
        .workgroup_size_x = 64, .workgroup_size_y = 1, .workgroup_size_z = 1,
        .grid_size_x = 192, .grid_size_y = 1, .grid_size_z = 1,
        .kernarg_address = arguments,
        .completion_signal = done,
    };
    CHECK(hsa_executable_get_symbol_by_name(executable, descriptor, &gpu, &symbol));
    CHECK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT,
                                         &packet.kernel_object));
    return (any_packet){.plain = packet};
}

/* `first_word` has the packet's type, and is written last. */
static void submit(hsa_queue_t *queue, any_packet packet, uint32_t first_word) {
    uint64_t index = hsa_queue_add_write_index_screlease(queue, 1);
    while (index - hsa_queue_load_read_index_scacquire(queue) >= queue->size) usleep(50);
    any_packet *slot = queue->base_address;
    slot += index % queue->size;
    *slot = packet;
    __atomic_store_n(&slot->first_word, first_word, __ATOMIC_RELEASE);
    hsa_signal_store_screlease(queue->doorbell_signal, (hsa_signal_value_t)index);
}

static void dispatch(hsa_queue_t *queue, const char *descriptor, hsa_signal_t done) {
    const uint32_t one_dimension = 1u << 16;
    submit(queue, launch_of(descriptor, done), HSA_PACKET_TYPE_KERNEL_DISPATCH | one_dimension);
}

static const hsa_signal_t no_signal = {0};

static hsa_signal_t new_signal(long value) {
    hsa_signal_t signal;
    CHECK(hsa_signal_create(value, 0, NULL, &signal));
    return signal;
}

static void await(hsa_signal_t signal) {
    while (hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED)) {}
    CHECK(hsa_signal_destroy(signal));
}

/* Counted and uncounted kernels in turn, all of which share one signal. */
static void run(long count) {
    hsa_queue_t *queues[] = {new_queue(), new_queue()};
    hsa_signal_t done = new_signal(2 * count);
    for (long i = 0; i < count; i++) {
        dispatch(queues[i % 2], "counted.kd", done);
        dispatch(queues[i / 2 % 2], "uncounted.kd", done);
    }
    await(done);
    CHECK(hsa_queue_destroy(queues[0]));
    CHECK(hsa_queue_destroy(queues[1]));
}

/* Destroys a queue whose endless kernel holds up a counted kernel of another queue. */
static void destroy_blocker(const char *endless) {
    hsa_queue_t *doomed = new_queue(), *other = new_queue();
    hsa_signal_t done = new_signal(1);
    dispatch(doomed, endless, no_signal);
    usleep(2000);
    dispatch(other, "counted.kd", done);
    usleep(2000);
    CHECK(hsa_queue_destroy(doomed));
    await(done);
    CHECK(hsa_queue_destroy(other));
}

/* An extended dispatch that waits for a kernel which another queue gets only afterwards. */
static void extended(void) {
    hsa_queue_t *waiting = new_queue(), *other = new_queue();
    hsa_signal_t first = new_signal(1), second = new_signal(1);
    any_packet packet = launch_of("counted.kd", second);
    packet.extended.clusters_x = packet.extended.clusters_y = packet.extended.clusters_z = 1;
    memcpy(packet.extended.cluster_size, (uint8_t[]){3, 1, 1}, 3);
    packet.extended.dependency = first;
    const uint32_t one_dimension = 1u << 24;
    submit(waiting, packet, HSA_PACKET_TYPE_VENDOR_SPECIFIC | EXTENDED_DISPATCH << 16 | one_dimension);
    usleep(20000);
    dispatch(other, "counted.kd", first);
    await(second);
    await(first);
    CHECK(hsa_queue_destroy(waiting));
    CHECK(hsa_queue_destroy(other));
}

static hsa_queue_t *late_queue;

static void destroy_late_queue(void) {
    hsa_signal_t done = new_signal(1);
    dispatch(late_queue, "uncounted.kd", done);
    __atomic_store_n(&arguments[256], 1, __ATOMIC_RELEASE);
    await(done);
    CHECK(hsa_queue_destroy(late_queue));
    CHECK(hsa_shut_down());
    puts("drained after the profiler's exit");
}

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    code_object = argv[1];
    const char *scenario = argv[2];
    long count = atol(argv[3]);

    if (strcmp(scenario, "run") == 0 || strcmp(scenario, "restart") == 0) {
        /* A life of HSA without a queue, as in programs that probe for a GPU first. */
        CHECK(hsa_init());
        CHECK(hsa_shut_down());
        for (int lives = strcmp(scenario, "run") == 0 ? 1 : 2; lives > 0; lives--) {
            start_hsa();
            run(count);
            CHECK(hsa_shut_down());
        }
    } else if (strcmp(scenario, "destroy") == 0) {
        start_hsa();
        for (long i = 0; i < count; i++) {
            destroy_blocker("sim_wait.kd");
            destroy_blocker("sim_wait_uncounted.kd");
        }
        CHECK(hsa_shut_down());
    } else if (strcmp(scenario, "extended") == 0) {
        start_hsa();
        for (long i = 0; i < count; i++) extended();
        CHECK(hsa_shut_down());
    } else if (strcmp(scenario, "overflow") == 0) {
        start_hsa();
        hsa_queue_t *queue = new_queue();
        hsa_signal_t done = new_signal(count);
        dispatch(queue, "sim_wait.kd", no_signal);
        for (long i = 0; i < count; i++) dispatch(queue, "counted.kd", done);
        __atomic_store_n(&arguments[256], 1, __ATOMIC_RELEASE);
        await(done);
        CHECK(hsa_queue_destroy(queue));
        CHECK(hsa_shut_down());
    } else if (strcmp(scenario, "shut-down") == 0) {
        start_hsa();
        hsa_queue_t *queue = new_queue();
        for (long i = 0; i < count; i++) dispatch(queue, "counted.kd", no_signal);
        CHECK(hsa_shut_down());
    } else if (strcmp(scenario, "late") == 0) {
        /* Exit handlers run newest first, so this one follows the profiler's. */
        atexit(destroy_late_queue);
        start_hsa();
        late_queue = new_queue();
        dispatch(late_queue, "sim_wait.kd", no_signal);
        for (long i = 0; i < count; i++) dispatch(late_queue, "counted.kd", no_signal);
    } else {
        return 2;
    }
    return 0;
}
