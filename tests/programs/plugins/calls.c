/* A plugin that prints a line for each call. */

#include <inttypes.h>
#include <stdio.h>
#include <wavemeter/plugin.h>

static void on_call(void* user, const wavemeter_call* call) {
  static const char* const classes[] = {"other",    "startup", "build", "allocation",
                                        "transfer", "launch",  "wait"};
  int is_sane = user == stdout && call->size >= sizeof *call && call->begin_ns <= call->end_ns &&
                call->thread_id && call->correlation_id;
  printf("%s %s status=%d bytes=%" PRIu64 " memory=%d%s\n", call->function,
         classes[call->call_class], call->status, call->bytes, call->memory != 0,
         is_sane ? "" : " BROKEN");
}

static const char* start(const wavemeter_host* host) {
  return host->subscribe_calls(WAVEMETER_ALL_CALLS, on_call, stdout) ? NULL : "refused";
}

const wavemeter_plugin* wavemeter_plugin_entry(void) {
  static const wavemeter_plugin plugin = {sizeof plugin, WAVEMETER_PLUGIN_ABI, start, NULL};
  return &plugin;
}
