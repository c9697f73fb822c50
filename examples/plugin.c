/* Counts a program's kernels, copies and waits, and prints each counted launch's counters.
 *
 *   cc -shared -fPIC -I include examples/plugin.c -o tally.so
 *   wavemeter run --plugin ./tally.so -- ./app
 */

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <wavemeter/plugin.h>

static _Atomic uint64_t kernels, kernel_ns, copies, copied_bytes, waits, wait_ns;

static void on_record(void* user, const wavemeter_record* record) {
  (void)user;
  if (record->op == WAVEMETER_OP_DISPATCH) {
    kernels += 1;
    kernel_ns += record->end_ns - record->begin_ns;
  } else {
    copies += 1;
    copied_bytes += record->bytes;
  }
}

static void on_counters(void* user, const wavemeter_dispatch* dispatch) {
  (void)user;
  for (uint64_t i = 0; i < dispatch->counter_count; i++) {
    const wavemeter_counter* counter = &dispatch->counters[i];
    fprintf(stderr, "tally: %s %s=%" PRIu64 "\n", dispatch->kernel_name, counter->name,
            counter->value);
  }
}

static void on_wait(void* user, const wavemeter_call* call) {
  (void)user;
  waits += 1;
  wait_ns += call->end_ns - call->begin_ns;
}

static const char* start(const wavemeter_host* host) {
  uint32_t ops = WAVEMETER_OP_BIT(WAVEMETER_OP_DISPATCH) | WAVEMETER_OP_BIT(WAVEMETER_OP_COPY);
  if (!host->subscribe_activity(ops, on_record, NULL)) return "no room for a subscriber";
  if (!host->subscribe_counters(on_counters, NULL)) return "no room for a subscriber";
  if (WAVEMETER_HOST_HAS(host, subscribe_calls)) {
    host->subscribe_calls(WAVEMETER_CALL_BIT(WAVEMETER_CALL_WAIT), on_wait, NULL);
  }
  return NULL;
}

static void finish(void) {
  fprintf(stderr, "tally: %" PRIu64 " kernels in %" PRIu64 " ns\n", kernels, kernel_ns);
  fprintf(stderr, "tally: %" PRIu64 " copies of %" PRIu64 " bytes\n", copies, copied_bytes);
  fprintf(stderr, "tally: %" PRIu64 " waits for %" PRIu64 " ns\n", waits, wait_ns);
}

const wavemeter_plugin* wavemeter_plugin_entry(void) {
  static const wavemeter_plugin plugin = {sizeof plugin, WAVEMETER_PLUGIN_ABI, start, finish};
  return &plugin;
}
