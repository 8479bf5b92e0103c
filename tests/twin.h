/* Lets the halo models run on any memory. A model works on an image on the host, and gives the
 * library that or its twin on a device. Each test program links one of twin.c, where all stays on
 * the host, and device/twin.c, where the twin is written and read slowly. */
#ifndef TESTS_TWIN_H
#define TESTS_TWIN_H

#include "harness.h"

#include <rdma_device.h>

/* Where one process keeps the arrays of one plan. All zeros is the host, without a stream. */
struct home {
    enum { HOME_HOST, HOME_DEVICE, HOME_ANYWHERE } kind;
    rdma_stream_t *stream;
    uint64_t dice;
};

#define TWIN_WATCHES 2

/* The model sets the first three members. */
struct twin {
    struct home *home;
    char *image;
    size_t size;

    char *device; /* allocated on first use, unless the model sets it */
    bool on_device, owned;
    struct app_reading *watches[TWIN_WATCHES];
    uint64_t digests[TWIN_WATCHES];
};

/* How many rounds to run of a model that takes `on_host` there. */
uint64_t model_rounds(uint64_t on_host);

/* Draws a home. It is then given the plan, and closed after that is destroyed. */
struct home home_open(uint64_t seed);
void home_attach(const struct home *home, rdma_halo_t *halo);
void home_close(struct home *home);

/* Chooses where the bytes lie in the next step, and gives their address. */
char *twin_place(struct twin *twin);

void twin_write(struct twin *twin);

/* Work queued now must see what the image holds now. twin_read() checks that. */
void twin_watch(struct twin *twin);

void twin_read(struct twin *twin);
void twin_close(struct twin *twin);

#endif
