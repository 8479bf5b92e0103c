/* On the host, an image is its own twin. */
#include "twin.h"

uint64_t model_rounds(uint64_t on_host)
{
    return on_host;
}

struct home home_open(uint64_t seed)
{
    return (struct home){.dice = seed};
}

char *twin_place(struct twin *twin)
{
    return twin->image;
}

void home_attach(const struct home *home, rdma_halo_t *halo)
{
    OK(rdma_halo_set_stream(halo, home->stream));
}

void home_close(struct home *home)
{
    (void)home;
}

void twin_write(struct twin *twin)
{
    (void)twin;
}

void twin_watch(struct twin *twin)
{
    (void)twin;
}

void twin_read(struct twin *twin)
{
    (void)twin;
}

void twin_close(struct twin *twin)
{
    (void)twin;
}
