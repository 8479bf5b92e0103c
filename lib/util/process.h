/* What Linux tells about this process in /proc. */
#ifndef RDMAI_UTIL_PROCESS_H
#define RDMAI_UTIL_PROCESS_H

#include "util/common.h"

/* All zeros if it cannot be read. */
struct process_status {
    size_t pinned;     /* the bytes that devices have registered */
    bool may_lock_any; /* `ulimit -l` does not bind it */
    size_t filters;    /* of seccomp; Linux before 5.9 counts only the first */
};

struct process_status rdmai_process_status(void);

struct memory_mapping {
    uintptr_t start, end;
    bool writable;
    bool has_file;
    bool written_back; /* shared with a file that is not kept in memory alone */
};

/* Visits the mappings that overlap `size` bytes at `start` in ascending order, for as long as
 * `visit` returns true. Visits none if they cannot be read. */
void rdmai_each_mapping(uintptr_t start, size_t size,
                        bool (*visit)(void *data, const struct memory_mapping *), void *data);

/* Open files in /proc, for rdmai_mappings_mark and rdmai_page_kind. Either may be -1. */
struct mappings_watch {
    int sizes;
    int pages;
};

struct mappings_watch rdmai_mappings_watch(void);
void rdmai_mappings_unwatch(struct mappings_watch watch);

/* A number that changes with the total size of the shared and read-only mappings. It costs far less
 * than rdmai_each_mapping. */
size_t rdmai_mappings_mark(struct mappings_watch watch);

enum page_kind {
    PAGE_UNKNOWN, /* it is not in memory */
    PAGE_PRIVATE,
    PAGE_OF_FILE, /* or of shared memory */
};

enum page_kind rdmai_page_kind(struct mappings_watch watch, uintptr_t address);

/* The page faults of all threads so far. A new mapping's page is in memory only after another. */
long rdmai_page_faults(void);

#endif
