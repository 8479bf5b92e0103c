/* RDMA_CHECK: holds the caller to the duties that the library otherwise takes on trust. */
#ifndef RDMAI_DIAG_CHECK_H
#define RDMAI_DIAG_CHECK_H

#include "diag/snapshot.h"
#include "queue/queue.h"

struct diag;

enum finding {
    FOUND_SOURCE,
    FOUND_DESTINATION,
    FOUND_GHOST,
    FOUND_UNMAPPED,
    FOUND_LEFTOVER,
    FOUND_OVERLAP, /* from here on, warnings */
    FOUND_TOO_MUCH,
    FINDING_COUNT
};

/* A transfer of the caller's, as reports name it. */
struct noted {
    enum transfer_kind kind;
    int pid;
    const struct region *region; /* cannot be released while the transfer is queued */
    size_t offset;
    size_t size;
};

struct check {
    size_t queued;
    struct noted first;
    struct buffer noted;      /* the transfers whose local side the fence still needs */
    struct snapshots locals;  /* those sides, in the same order */
    struct snapshots regions; /* in a split fence: the global ones, by index */
    bool split;
    bool lost_local;      /* one of `locals` is not mapped */
    struct buffer lost;   /* of the slots of regions that are not */
    struct buffer writes; /* scratch of check_overlaps.c */
    int printed[FINDING_COUNT];
};

void rdmai_check_queued(struct diag *diag, const struct transfer *transfer,
                        const struct layout *local);

/* Before the batches leave. False if memory has been unmapped. */
bool rdmai_check_departure(struct diag *diag);
void rdmai_check_arrival(struct diag *diag, const struct round *batches);
void rdmai_check_moved(struct diag *diag);
void rdmai_check_resumption(struct diag *diag, const struct round *batches);
void rdmai_check_leftovers(struct diag *diag);
void rdmai_check_clear(struct check *check);
void rdmai_check_free(struct check *check);

/* Reports what has been unmapped. False if anything has. */
bool rdmai_check_mapped(struct diag *diag);
bool rdmai_check_is_lost(const struct check *check, const struct region *region);

/* Refuse a fence that would touch such memory: in a region, and anywhere. */
rdma_status_t rdmai_check_regions_reachable(struct diag *diag, const struct round *batches);
rdma_status_t rdmai_check_reachable(struct diag *diag, const struct round *batches);

void rdmai_check_overlaps(struct diag *diag, const struct round *batches);

/* Counts a finding, and prints it unless many of its kind came before. */
void rdmai_check_report(struct diag *diag, enum finding finding, const char *format, ...)
    PRINTF_LIKE(3, 4);
void rdmai_check_report_too_much(struct diag *diag);

struct phrase {
    char text[200];
};

/* "a put of 8 bytes to pid 1 (slot 0, offset 16)" */
struct phrase rdmai_describe_transfer(const struct noted *noted);

/* "slot 0, offset 16", or the address if it is in no region. */
struct phrase rdmai_describe_address(rdma_t *ctx, const char *address);

static inline const struct noted *noted_of(const struct check *check, const struct snapshot *local)
{
    return &BUFFER_ITEMS(&check->noted, struct noted)[local->subject];
}

#endif
