/* A subscriber in plain C, with its own declaration of the record, as a tool for HIP has. */
#ifndef RECORDS_H
#define RECORDS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct seen {
    uint32_t kind, op, flags;
    uint64_t correlation_id, begin_ns, end_ns, queue_id, bytes;
    int device_id;
    char name[32];
};

/* Forgets all records, and from now on wants the operations whose bits are set. */
void records_reset(unsigned wanted_ops);
int records_callback(uint32_t domain, uint32_t op, void *data);
size_t records_count(void);
const struct seen *records_at(size_t index);

#ifdef __cplusplus
}
#endif

#endif
