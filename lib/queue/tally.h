/* A tally stands for a long indexed sum of one integer: it says how often each element is named.
 *
 * Sums of integers do not depend on their order, so the result is that of the list. The counts
 * take fewer bytes than the list, stay in a nearer cache, and reach the elements in order. */
#ifndef RDMAI_QUEUE_TALLY_H
#define RDMAI_QUEUE_TALLY_H

#include "layout/scattered.h"
#include "util/buffer.h"

/* The detail of a LAYOUT_TALLY record. Its data is the counts. */
struct tally_detail {
    /* The integer, and then zeros. In either byte order, a multiple starts with its multiple. */
    uint64_t value;
    uint32_t elements;
    uint32_t count_size; /* 1 or 4 */
};

/* Counts `length` indices into `counts`, which is empty, and gives the size of one count. Gives 0
 * if an index is not below `elements`, or memory is short. */
size_t rdmai_tally_count(struct buffer *counts, size_t elements, const int64_t *indices,
                         uint32_t length);

uint64_t rdmai_tally_total(const char *counts, struct tally_detail detail);

/* A tally as its target reads it. All zeros is one that has been read to its end. */
struct tally_reader {
    struct tally_detail detail;
    const char *counts;
    size_t done; /* of the elements */
};

/* Adds most of a new tally to host memory, if it is of a usual kind. `list` has the region. */
void rdmai_tally_add(struct tally_reader *tally, const struct scattered *list);

/* So short a list is taken without prefetching, which elements in order do not need. */
struct tally_part {
    uint64_t entries[PREFETCHED_ENTRIES][2];
};

/* Writes an entry for each of the next elements whose count is not 0, and points `list` at them. */
void rdmai_tally_unfold(struct tally_reader *tally, struct tally_part *part,
                        struct scattered *list);

#endif
