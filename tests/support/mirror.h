/* Lets the halo models run on any memory. A model works on an image on the host, and gives the
 * library either that image or, with TEST_DEVICE, a mirror of it in device memory, which is written
 * and read slowly. */
#ifndef TESTS_MIRROR_H
#define TESTS_MIRROR_H

#include "harness.h"

#include <rdma_device.h>

/* Where one process keeps the arrays of one plan. All zeros is the host, without a stream. */
struct home {
    enum { HOME_HOST, HOME_DEVICE, HOME_ANYWHERE } kind;
    rdma_stream_t *stream;
    uint64_t dice;
};

#define MIRROR_WATCHES 2

/* The model sets the first three members. */
struct mirror {
    struct home *home;
    char *image;
    size_t size;

    char *device; /* allocated on first use, unless the model sets it */
    bool on_device, owned;
    struct app_reading *watches[MIRROR_WATCHES];
    uint64_t digests[MIRROR_WATCHES];
};

/* How many rounds to run of a model that takes `on_host` there. */
uint64_t model_rounds(uint64_t on_host);

/* Chooses at random where a plan's arrays lie. Attach the plan once it exists, and close the home
 * after the plan is destroyed. */
struct home home_open(uint64_t seed);
void home_attach(const struct home *home, rdma_halo_t *halo);
void home_close(struct home *home);

/* Chooses where the bytes lie in the next step, and gives their address. */
char *mirror_place(struct mirror *mirror);

void mirror_write(struct mirror *mirror);

/* Work queued now must see what the image holds now. mirror_read() checks that. */
void mirror_watch(struct mirror *mirror);

void mirror_read(struct mirror *mirror);
void mirror_close(struct mirror *mirror);

#endif
