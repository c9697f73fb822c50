#include "records.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { HIP_OPS = 2, OP_DISPATCH = 0, CAPACITY = 4096 };

struct record {
    uint32_t domain, kind, op, flags;
    uint64_t correlation_id, begin_ns, end_ns;
    int device_id;
    uint64_t queue_id;
    union {
        size_t bytes;
        const char *kernel_name;
    };
};

static struct seen seen[CAPACITY];
static atomic_size_t count;
static atomic_uint wanted;

void records_reset(unsigned wanted_ops) {
    count = 0;
    wanted = wanted_ops;
}

int records_callback(uint32_t domain, uint32_t op, void *data) {
    const struct record *record = data;
    if (!record) return domain == HIP_OPS && (wanted >> op & 1) ? 0 : -1;

    const size_t index = count++;
    if (index >= CAPACITY || record->domain != domain || record->op != op) abort();
    seen[index] = (struct seen){
        .kind = record->kind,
        .op = op,
        .flags = record->flags,
        .correlation_id = record->correlation_id,
        .begin_ns = record->begin_ns,
        .end_ns = record->end_ns,
        .queue_id = record->queue_id,
        .device_id = record->device_id,
    };
    if (op == OP_DISPATCH) {
        snprintf(seen[index].name, sizeof seen[index].name, "%s", record->kernel_name);
    } else {
        seen[index].bytes = record->bytes;
    }
    return 0;
}

size_t records_count(void) { return count; }

const struct seen *records_at(size_t index) { return &seen[index]; }
