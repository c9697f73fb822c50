/* Drives the simulator through plain HSA and aqlprofile, with none of the product in between.
 *
 *   windows MODE [BLOCK.INSTANCE.EVENT[,...]]...
 *
 * Each list of events gets a counter window around one launch, and a line of samples for each
 * event. MODE is `plain`, or names one thing to do differently. */
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <hsa/hsa_ven_amd_aqlprofile.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(call) check((call), #call)
#define BARRIER_BIT (1 << HSA_PACKET_HEADER_BARRIER)
#define AQL(function) aql.hsa_ven_amd_aqlprofile_##function

typedef hsa_ven_amd_aqlprofile_event_t event_t;
typedef hsa_ven_amd_aqlprofile_profile_t profile_t;
typedef hsa_ext_amd_aql_pm4_packet_t pm4_t;

static const char *mode;
static hsa_ven_amd_aqlprofile_pfn_t aql;
static hsa_agent_t cpu, gpu;
static hsa_amd_memory_pool_t pool;
static hsa_queue_t *queue, *other_queue;
static char *descriptor;

static int is(const char *name) { return strcmp(mode, name) == 0; }

static void check(hsa_status_t status, const char *call) {
    if (status != HSA_STATUS_SUCCESS) {
        fprintf(stderr, "%s gave %#x\n", call, status);
        exit(1);
    }
}

/* The last GPU wins. */
static hsa_status_t note_agent(hsa_agent_t agent, void *unused) {
    (void)unused;
    hsa_device_type_t type;
    CHECK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
    cpu = type == HSA_DEVICE_TYPE_CPU ? agent : cpu;
    gpu = type == HSA_DEVICE_TYPE_GPU ? agent : gpu;
    return HSA_STATUS_SUCCESS;
}

static hsa_status_t note_pool(hsa_amd_memory_pool_t found, void *unused) {
    (void)unused;
    pool = found;
    return HSA_STATUS_INFO_BREAK;
}

static void *allocate(size_t size, int for_gpu) {
    void *memory;
    CHECK(hsa_amd_memory_pool_allocate(pool, size, 0, &memory));
    if (for_gpu)
        CHECK(hsa_amd_agents_allow_access(1, &gpu, NULL, memory));
    return memset(memory, 0, size);
}

static hsa_signal_t new_signal(void) {
    hsa_signal_t signal;
    CHECK(hsa_signal_create(1, 0, NULL, &signal));
    return signal;
}

static void await(hsa_signal_t signal) {
    while (hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX,
                                     HSA_WAIT_STATE_BLOCKED) != 0) {
    }
    CHECK(hsa_signal_destroy(signal));
}

static void publish(hsa_queue_t *to, const uint32_t *packet) {
    uint64_t index = hsa_queue_add_write_index_relaxed(to, 1);
    uint32_t *slot = (uint32_t *)to->base_address + 16 * (index % to->size);
    memcpy(slot + 1, packet + 1, 60);
    __atomic_store_n(slot, packet[0], __ATOMIC_RELEASE);
    hsa_signal_store_screlease(to->doorbell_signal, (hsa_signal_value_t)index);
}

/* Gives the packet's completion signal. */
static hsa_signal_t submit(hsa_queue_t *to, const void *packet, int type) {
    pm4_t whole;
    uint32_t slots[3][16];
    memcpy(&whole, packet, sizeof whole);
    whole.header = (uint16_t)(type | BARRIER_BIT);
    whole.completion_signal = new_signal();
    memcpy(slots, &whole, sizeof whole);
    int expands = type == HSA_PACKET_TYPE_VENDOR_SPECIFIC && is("legacy");
    if (expands)
        CHECK(AQL(legacy_get_pm4)(&whole, slots));
    for (int i = 0; i < (expands ? 3 : 1); i++)
        publish(to, slots[i]);
    return whole.completion_signal;
}

static void run_pm4(const pm4_t *packet) {
    await(submit(queue, packet, HSA_PACKET_TYPE_VENDOR_SPECIFIC));
}

static hsa_signal_t launch(hsa_queue_t *on) {
    hsa_kernel_dispatch_packet_t packet = {
        .setup = 2, .kernel_object = (uintptr_t)descriptor,
        .grid_size_x = is("huge") ? 4000000000u : 1000, .workgroup_size_x = 96,
        .grid_size_y = is("huge") ? 100000 : 7, .workgroup_size_y = 2,
        .grid_size_z = 1, .workgroup_size_z = is("empty-workgroup") ? 0 : 1};
    return submit(on, &packet, HSA_PACKET_TYPE_KERNEL_DISPATCH);
}

/* Leaves a launch stuck behind a barrier, and returns the signal that frees it. */
static hsa_signal_t launch_behind_barrier(hsa_signal_t *done) {
    hsa_barrier_and_packet_t barrier = {.dep_signal[3] = new_signal()};
    submit(other_queue, &barrier, HSA_PACKET_TYPE_BARRIER_AND);
    *done = launch(other_queue);
    return barrier.dep_signal[3];
}

static hsa_status_t print_sample(hsa_ven_amd_aqlprofile_info_type_t type,
                                 hsa_ven_amd_aqlprofile_info_data_t *sample, void *event) {
    (void)type;
    if (memcmp(&sample->pmc_data.event, event, sizeof(event_t)) == 0)
        printf(" %lu", sample->pmc_data.result);
    return HSA_STATUS_SUCCESS;
}

static void window(char *list) {
    event_t events[64];
    profile_t profile = {.agent = gpu, .events = events};
    for (char *word = strtok(list, ","); word; word = strtok(NULL, ",")) {
        event_t *event = &events[profile.event_count++];
        sscanf(word, "%u.%u.%u", &event->block_name, &event->block_index, &event->counter_id);
    }
    CHECK(AQL(start)(&profile, NULL));
    profile.command_buffer.ptr = allocate(profile.command_buffer.size, 1);
    profile.output_buffer.ptr = allocate(profile.output_buffer.size, !is("unmapped-output"));
    if (is("short-commands"))
        profile.command_buffer.size = 64;

    pm4_t start, read, stop;
    CHECK(AQL(start)(&profile, &start));
    int has_read = AQL(read)(&profile, &read) == HSA_STATUS_SUCCESS;
    CHECK(AQL(stop)(&profile, &stop));
    if (is("format-0"))
        start.pm4_command[0] = 0;
    if (is("freed-commands"))
        CHECK(hsa_amd_memory_pool_free(profile.command_buffer.ptr));

    hsa_signal_t gate = {0}, gated = {0};
    if (!is("no-start"))
        run_pm4(&start);
    if (is("barrier"))
        gate = launch_behind_barrier(&gated);
    await(launch(is("other-queue") ? other_queue : queue));
    if (has_read && !is("no-read"))
        run_pm4(&read);
    run_pm4(&stop);
    if (is("barrier")) {
        hsa_signal_store_screlease(gate, 0);
        await(gated);
    }

    for (uint32_t i = 0; i < profile.event_count; i++) {
        CHECK(AQL(iterate_data)(&profile, print_sample, &events[i]));
        puts("");
    }
    CHECK(hsa_amd_memory_pool_free(profile.command_buffer.ptr));
    CHECK(hsa_amd_memory_pool_free(profile.output_buffer.ptr));
}

static void open_gpu(void) {
    uint32_t wave_size;
    CHECK(hsa_init());
    CHECK(hsa_iterate_agents(note_agent, NULL));
    hsa_amd_agent_iterate_memory_pools(cpu, note_pool, NULL);
    CHECK(hsa_agent_get_info(gpu, HSA_AGENT_INFO_WAVEFRONT_SIZE, &wave_size));
    CHECK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, NULL, NULL, 0, 0, &queue));
    CHECK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, NULL, NULL, 0, 0, &other_queue));
    descriptor = allocate(64, 1);
    descriptor[57] = wave_size == 32 ? 4 : 0;
}

static void close_gpu(void) {
    CHECK(hsa_queue_destroy(queue));
    CHECK(hsa_queue_destroy(other_queue));
    CHECK(hsa_shut_down());
}

// KFD's profiler call, as rocprofiler-sdk makes it for counting dispatches.
static void hold_clock(void) {
    enum { COUNTERS = 0, VERSION = 2, FIRST_GPU_ID = 0x1234 };
    uint32_t version[4] = {VERSION}, hold[4] = {COUNTERS, FIRST_GPU_ID, 0, 1};
    const unsigned long request = _IOWR('K', 0x28, hold);
    const int kfd = open("/dev/kfd", O_RDWR);
    if (ioctl(kfd, request, version) != 0 || ioctl(kfd, request, hold) != 0)
        fprintf(stderr, "version %u: %m\n", version[1]);
    close(kfd);
}

int main(int argc, char **argv) {
    mode = argv[1];
    open_gpu();
    if (is("hold-clock"))
        hold_clock();
    if (is("restart") || is("fork")) {
        await(launch(queue));
        close_gpu();
        int status;
        if (is("fork") && fork() != 0)
            return wait(&status) < 0 || status != 0;
        open_gpu();
    }
    CHECK(hsa_system_get_major_extension_table(HSA_EXTENSION_AMD_AQLPROFILE, 1, 80, &aql));
    for (int i = 2; i < argc; i++)
        window(argv[i]);
    close_gpu();
}
