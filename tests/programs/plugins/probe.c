/* Plugins for the tests, one for each -D: HIP_CALLBACK, CHURN, ONE_SHOT, FAILS, FUTURE or SHORT. */

#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <wavemeter/plugin.h>

static const wavemeter_host *host;
static atomic_long records;

#if defined(HIP_CALLBACK)

/* Written as for hipRegisterTracerCallback. It wants copies alone. */
static int callback(uint32_t domain, uint32_t op, void *data) {
    if (domain != WAVEMETER_DOMAIN_HIP_OPS) return -1;
    if (!data) return op == WAVEMETER_OP_COPY ? 0 : -1;
    const wavemeter_record *record = data;
    records++;
    printf("%s bytes=%lu timed=%d\n", host->kind_name(record->kind), record->bytes,
           record->begin_ns != 0 && record->end_ns >= record->begin_ns);
    return 0;
}

static const char *begin(void) { return host->subscribe_tracer(callback) ? NULL : "no room"; }
static void end(void) {}

#elif defined(CHURN)

/* Unsubscribes a thousand times, each time with a call in flight. A steady subscriber counts the
 * kernels, and holds them back so that the storm lasts for all the cycles. */
enum { CYCLES = 1000 };
static atomic_int cycles, armed, late_calls;
static pthread_t thread;

struct visit {
    atomic_int entered, inside, over;
};

static void steady(void *user, const wavemeter_record *record) {
    (void)user, (void)record;
    records++;
    while (!armed && cycles < CYCLES) usleep(10);
}

static void visitor(void *user, const wavemeter_record *record) {
    (void)record;
    struct visit *visit = user;
    visit->inside++;
    visit->entered = 1;
    while (armed && !visit->over) usleep(10);
    usleep(50);
    late_calls += visit->over;
    visit->inside--;
}

static void *churn(void *unused) {
    static struct visit visits[CYCLES];
    for (struct visit *visit = visits; visit < visits + CYCLES; visit++, cycles++) {
        wavemeter_subscription id = host->subscribe_activity(WAVEMETER_ALL_OPS, visitor, visit);
        armed = 1;
        while (!visit->entered) usleep(10);
        armed = 0;
        if (host->unsubscribe(id) != WAVEMETER_UNSUBSCRIBED || visit->inside) abort();
        visit->over = 1;
        if (host->unsubscribe(id) != WAVEMETER_UNKNOWN_SUBSCRIPTION) abort();
    }
    return unused;
}

static const char *begin(void) {
    host->subscribe_activity(WAVEMETER_OP_BIT(WAVEMETER_OP_DISPATCH), steady, NULL);
    return pthread_create(&thread, NULL, churn, NULL) ? "no thread" : NULL;
}

static void end(void) {
    pthread_join(thread, NULL);
    printf("cycles=%d late=%d ", cycles, late_calls);
}

#else

static wavemeter_subscription subscription;

static void leave_at_once(void *user, const wavemeter_record *record) {
    (void)user, (void)record;
    records++;
    printf("unsubscribed=%d\n", host->unsubscribe(subscription));
    host->warn("the probe has left");
}

static const char *begin(void) {
    if (host->subscribe_activity(WAVEMETER_ALL_OPS, NULL, NULL)) abort();
    subscription = host->subscribe_activity(WAVEMETER_ALL_OPS, leave_at_once, NULL);
#if defined(FAILS)
    return "no licence";
#endif
    return NULL;
}

static void end(void) {}

#endif

static const char *start(const wavemeter_host *given) {
    host = given;
    return host->size < sizeof *host ? "the host's table is short" : begin();
}

static void finish(void) {
    end();
    printf("records=%ld\n", records);
}

const wavemeter_plugin *wavemeter_plugin_entry(void) {
    /* A later release's table is longer; the part that this one knows must still work. */
    static struct {
        wavemeter_plugin known;
        void *later;
    } plugin = {{sizeof plugin, WAVEMETER_PLUGIN_ABI, start, finish}, NULL};
#if defined(FUTURE)
    plugin.known.abi_version = WAVEMETER_PLUGIN_ABI + 1;
#elif defined(SHORT)
    plugin.known.size = offsetof(wavemeter_plugin, start);
#endif
    return &plugin.known;
}
