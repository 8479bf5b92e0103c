/* The log of what queued work has written. A kernel does not say whether it reads or writes, so its
 * writes are the accesses whose bytes have changed once the thread is done. */
#include "engine.h"

#include <stdlib.h>

struct access {
    const struct block *block;
    const char *bytes;
    size_t size;
    struct access *next;
    char before[];
};

static bool logging;
static long queued;
static struct standin_write *entries;
static size_t count;
static struct access *accesses;

void log_queued(struct op *op, const struct stream *stream)
{
    if (logging && !is_application && op->perform)
        op->entry = (struct standin_write){
            .order = ++queued, .waits_before = engine.counters.waits, .stream = stream};
}

static struct standin_write *entry_for(const struct op *op, const void *allocation)
{
    for (size_t i = count; i > 0 && entries[i - 1].order == op->entry.order; i--) {
        if (entries[i - 1].allocation == allocation)
            return &entries[i - 1];
    }
    entries = realloc(entries, (count + 1) * sizeof *entries);
    if (!entries)
        violation("the stand-in itself is out of memory");
    entries[count] = op->entry;
    entries[count].allocation = allocation;
    return &entries[count++];
}

void log_write(const struct op *op, const struct block *block, size_t size)
{
    if (!logging || !op->entry.order)
        return;
    struct standin_write *entry = entry_for(op, block ? block->address : NULL);
    entry->owner = is_on_host(block) ? STANDIN_HOST : (block->owner ?: own_board())->shared->rank;
    entry->by_kernel = accesses != NULL;
    entry->bytes += size;
}

void log_access(const struct block *block, const char *bytes, size_t size)
{
    struct access *access = engine_allocate(sizeof *access + size);
    *access = (struct access){block, bytes, size, accesses};
    memcpy(access->before, bytes, size);
    accesses = access;
}

void log_changes(const struct op *op)
{
    while (accesses) {
        struct access *access = accesses;
        if (memcmp(access->before, access->bytes, access->size) != 0)
            log_write(op, access->block, access->size);
        accesses = access->next;
        free(access);
    }
}

void start_log(void)
{
    pthread_mutex_lock(&engine.lock);
    logging = true;
    count = 0;
    pthread_mutex_unlock(&engine.lock);
}

static int by_order(const void *a, const void *b)
{
    const long first = ((const struct standin_write *)a)->order;
    const long second = ((const struct standin_write *)b)->order;
    return (first > second) - (first < second);
}

size_t end_log(struct standin_write *writes, size_t room)
{
    pthread_mutex_lock(&engine.lock);
    const size_t found = count;
    if (found > room)
        violation("the log has %zu entries, and the test room for %zu", found, room);
    if (found > 0)
        qsort(memcpy(writes, entries, found * sizeof *writes), found, sizeof *writes, by_order);
    logging = false;
    count = 0;
    pthread_mutex_unlock(&engine.lock);
    return found;
}
