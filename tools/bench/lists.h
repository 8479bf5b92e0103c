/* Particles whose copies go to the next process, by lists that are rebuilt now and then. */
#ifndef BENCH_LISTS_H
#define BENCH_LISTS_H

#include "bench.h"

enum { MOST_LISTED = 8000 };

struct particle {
    double x[3];
};

struct particles {
    const struct bench *bench;
    int previous; /* the pid whose particles arrive */
    struct particle *array;
    bool appended; /* the received particles lie side by side */

    /* The present lists. */
    const int64_t *send, *receive;
    int nsend, nreceive;

    struct particle *outgoing, *incoming; /* for the baselines */
};

/* Tells the next process `nsend`, and sets `nreceive`. */
void particles_send_count(struct particles *p);

/* Exchanges on MPI, in one packed message or in several. */
void particles_packed(const struct particles *p);
void particles_in_pieces(const struct particles *p);

#endif
