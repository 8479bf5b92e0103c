/* RDMA_CHECK: finds breaches of the rules that the library otherwise trusts the caller to keep. */
#ifndef RDMAI_DIAG_CHECK_H
#define RDMAI_DIAG_CHECK_H

#include "diag/events.h"

#include <pthread.h>

enum finding {
    FOUND_SOURCE,
    FOUND_DESTINATION,
    FOUND_GHOST,
    FOUND_UNMAPPED,
    FOUND_LEFTOVER,
    FOUND_OVERLAP, /* this and the next are warnings; those above are errors */
    FOUND_TOO_MUCH,
    FINDING_COUNT
};

struct known_region {
    struct region_event is;
    uint64_t serial; /* a later registration has a larger one */
    bool lost;       /* part of it was unmapped; mapping that again does not mend it */
};

struct tally {
    size_t count;
    struct transfer_event first;
};

struct check {
    struct buffer regions[2]; /* of known_region by index: the local ones, then the global ones */
    uint64_t serial;

    /* Thread queues add to these, and hold the lock meanwhile. No fence runs beside them. */
    pthread_mutex_t lock;
    struct tally queued;
    struct tally collectives; /* those of `queued` that a peer fence leaves */
    struct buffer transfers;  /* those whose local side the fence still needs */
    struct snapshots locals;  /* those sides, in the same order */
    bool overflowed;          /* there was no room for one, which the next fence reports */

    struct snapshots globals; /* in a split fence: the global regions, by index */
    struct incoming incoming; /* of the fence under way, once its batches have arrived */
    bool split;
    bool among_peers;
    bool lost_local;      /* one of `locals` is not mapped */
    bool lost_region;     /* a live region is not mapped */
    struct buffer writes; /* scratch of check_overlaps.c */
    int printed[FINDING_COUNT];
};

/* Forgets what the fence that ends has completed. */
void rdmai_check_fenced(struct diag *diag);
void rdmai_check_leftovers(struct diag *diag);
void rdmai_check_free(struct check *check);

/* Reports what has been unmapped. False if anything has. */
bool rdmai_check_mapped(struct diag *diag);
/* Refuses a fence that would touch an unmapped region, or with `locals` an unmapped local side. */
rdma_status_t rdmai_check_reachable(struct diag *diag, bool locals);

void rdmai_check_overlaps(struct diag *diag);

/* Counts a finding, and prints it unless many of its kind came before. */
void rdmai_check_report(struct diag *diag, enum finding finding, const char *format, ...)
    PRINTF_LIKE(3, 4);
void rdmai_check_report_too_much(struct diag *diag);

struct phrase {
    char text[200];
};

/* "a put of 8 bytes to pid 1 (slot 0, offset 16)", or "rdma_allreduce (8 bytes)" */
struct phrase rdmai_describe_transfer(const struct check *check,
                                      const struct transfer_event *transfer);

/* "slot 0, offset 16", or the address if it is in no region. It searches all regions, and so gives
 * an empty text once reports of this finding are no longer printed. */
struct phrase rdmai_describe_address(const struct check *check, enum finding finding,
                                     const char *address);

/* What a report calls the local side of a transfer. */
static inline const char *side_name(const struct transfer_event *transfer)
{
    if (transfer->is_result)
        return "result";
    return transfer->writes ? "destination" : "source";
}

static inline bool each_incoming(const struct check *check, transfer_visitor_t visit)
{
    return check->incoming.each(check->incoming.source, visit);
}

static inline size_t count_regions(const struct check *check, bool global)
{
    return BUFFER_COUNT(&check->regions[global], struct known_region);
}

/* If there was no memory to remember the region, this gives an empty one. */
static inline const struct known_region *known_region(const struct check *check, bool global,
                                                      size_t index)
{
    static const struct known_region forgotten = {.is.label = "a region"};
    return index < count_regions(check, global)
               ? &BUFFER_ITEMS(&check->regions[global], struct known_region)[index]
               : &forgotten;
}

static inline const struct transfer_event *transfer_of(const struct check *check,
                                                       const struct snapshot *local)
{
    return &BUFFER_ITEMS(&check->transfers, struct transfer_event)[local->subject];
}

#endif
