/* The wavemeter plugin interface.
 *
 * A plugin is a shared library that exports wavemeter_plugin_entry. It links nothing of ours.
 *
 * Versions. Tables begin with their size and grow only at the end: check `size` before using a
 * field that was added later. WAVEMETER_PLUGIN_ABI changes only if old plugins would break.
 *
 * Threads. Callbacks run on any thread, and on several at once. Their arguments are valid only
 * during the call. The functions of wavemeter_host may be called from any thread at any time.
 *
 * Re-entrancy. Callbacks, `start` and the library's constructors run inside the GPU runtime, which
 * may hold locks. They must not call OpenCL, HIP or HSA, wait for a thread that does, or throw.
 * They may call every function of wavemeter_host.
 */

#ifndef WAVEMETER_PLUGIN_H
#define WAVEMETER_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WAVEMETER_PLUGIN_ABI 1

#define WAVEMETER_DOMAIN_HIP_OPS 2

enum { WAVEMETER_OP_DISPATCH = 0, WAVEMETER_OP_COPY = 1, WAVEMETER_OP_BARRIER = 2 };
#define WAVEMETER_OP_BIT(op) (1u << (op))
#define WAVEMETER_ALL_OPS 7u

/* In wavemeter_record.flags: `bytes` is 0 because the runtime does not say. */
#define WAVEMETER_BYTES_UNKNOWN 1u

/* A command that has finished without error. The layout is that of HIP's activity_record_t. */
typedef struct wavemeter_record {
  uint32_t domain; /* always WAVEMETER_DOMAIN_HIP_OPS, for OpenCL too */
  uint32_t kind;   /* an OpenCL command type, CL_COMMAND_* */
  uint32_t op;
  uint32_t flags;
  uint64_t correlation_id; /* shared by the commands of one API call; 0 if unknown */
  uint64_t begin_ns;
  uint64_t end_ns;
  int32_t device_id; /* the driver's node id on AMD GPUs */
  uint32_t reserved;
  uint64_t queue_id;
  union {
    uint64_t bytes;          /* of a copy */
    const char* kernel_name; /* of a dispatch; never null, and mangled for C++ kernels */
  };
} wavemeter_record;

/* One counter of one launch. This structure never grows, since it comes in arrays. */
typedef struct wavemeter_counter {
  const char* name;
  uint64_t value;          /* the sum of the samples */
  const uint64_t* samples; /* one for each hardware instance */
  uint64_t sample_count;
} wavemeter_counter;

/* A launch that --pmc counted. */
typedef struct wavemeter_dispatch {
  uint32_t size;
  int32_t device_id;
  const char* kernel_name;
  uint64_t correlation_id; /* 0 if unknown */
  uint64_t dispatch_index; /* among all launches of the process, from 0 */
  uint64_t queue_id;       /* the hardware queue, which is not a record's queue_id */
  uint64_t begin_ns;
  uint64_t end_ns;
  uint32_t grid[3]; /* in work-items */
  uint32_t workgroup[3];
  const wavemeter_counter* counters;
  uint64_t counter_count;
} wavemeter_dispatch;

/* What a call's time is spent on. */
enum {
  WAVEMETER_CALL_OTHER = 0,
  WAVEMETER_CALL_STARTUP = 1,    /* finding devices; making contexts, queues and streams */
  WAVEMETER_CALL_BUILD = 2,      /* compiling or loading code, also in a first launch */
  WAVEMETER_CALL_ALLOCATION = 3, /* allocating and freeing */
  WAVEMETER_CALL_TRANSFER = 4,
  WAVEMETER_CALL_LAUNCH = 5,
  WAVEMETER_CALL_WAIT = 6
};
#define WAVEMETER_CALL_BIT(call_class) (1u << (call_class))
#define WAVEMETER_ALL_CALLS 0xffffffffu

/* A call of the program's to OpenCL or HIP, as it returns. */
typedef struct wavemeter_call {
  uint32_t size;
  uint32_t call_class;
  const char* function;
  uint64_t correlation_id; /* that of its commands' records, which may come earlier or later */
  uint64_t begin_ns;       /* CLOCK_MONOTONIC, which need not be the clock of records */
  uint64_t end_ns;
  uint32_t thread_id;
  int32_t status;  /* the API's error code, or 0 */
  uint64_t bytes;  /* allocated, freed or copied; 0 if unknown */
  uint64_t memory; /* the address or handle that was allocated or freed, or 0 */
} wavemeter_call;

/* 0 means that subscribing failed: the callback was null, or all 32 places are taken. */
typedef uint64_t wavemeter_subscription;

enum {
  /* No call is in flight and none will begin. */
  WAVEMETER_UNSUBSCRIBED = 0,
  /* Asked from inside a callback, where waiting could deadlock. No call will begin, but some may
   * still be running, so do not free what they use. */
  WAVEMETER_UNSUBSCRIBE_DEFERRED = 1,
  WAVEMETER_UNKNOWN_SUBSCRIPTION = -1
};

/* Valid for the life of the process. */
typedef struct wavemeter_host {
  uint32_t size;
  uint32_t abi_version;

  /* `ops` is a set of WAVEMETER_OP_BIT. */
  wavemeter_subscription (*subscribe_activity)(uint32_t ops,
                                               void (*callback)(void* user,
                                                                const wavemeter_record* record),
                                               void* user);

  /* Takes a callback written for hipRegisterTracerCallback. With null `data` it is asked whether
   * it wants `op`, and 0 means yes; otherwise `data` is a wavemeter_record. */
  wavemeter_subscription (*subscribe_tracer)(int (*callback)(uint32_t domain, uint32_t op,
                                                             void* data));

  wavemeter_subscription (*subscribe_counters)(void (*callback)(void* user,
                                                                const wavemeter_dispatch* dispatch),
                                               void* user);

  /* Waits for calls in flight, so hold no lock that the callback takes. */
  int (*unsubscribe)(wavemeter_subscription subscription);

  /* Never null. */
  const char* (*kind_name)(uint32_t kind);

  /* Says `text` once, on stderr and in the report. */
  void (*warn)(const char* text);

  /* Check WAVEMETER_HOST_HAS(host, subscribe_calls) first. `classes` is a set of
   * WAVEMETER_CALL_BIT. The callback runs on the thread that made the call. */
  wavemeter_subscription (*subscribe_calls)(uint32_t classes,
                                            void (*callback)(void* user,
                                                             const wavemeter_call* call),
                                            void* user);
} wavemeter_host;

#define WAVEMETER_HOST_HAS(host, field) ((host)->size > offsetof(wavemeter_host, field))

typedef struct wavemeter_plugin {
  uint32_t size;        /* sizeof(wavemeter_plugin) */
  uint32_t abi_version; /* WAVEMETER_PLUGIN_ABI */

  /* Called once, when the process first uses a GPU API. Returns null, or the reason why the plugin
   * cannot run; the subscriptions that it made are then ended for it. */
  const char* (*start)(const wavemeter_host* host);

  /* May be null. Called at a normal exit, once outstanding records have been collected. Threads of
   * the program may still be producing records, so unsubscribe before freeing anything. A forked
   * child keeps the subscriptions, and calls neither function. */
  void (*finish)(void);
} wavemeter_plugin;

/* The plugin defines this. */
__attribute__((visibility("default"))) const wavemeter_plugin* wavemeter_plugin_entry(void);

/* libwavemeter.so defines this, for a program that opens it by hand after HIP has started. */
void wavemeter_attach(void);

#ifdef __cplusplus
}
#endif

#endif
