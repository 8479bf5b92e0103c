/* MPI windows over all processes, for the variants that librdma is compared with. */
#ifndef BENCH_WINDOW_H
#define BENCH_WINDOW_H

#include "bench.h"

struct window {
    MPI_Win win;        /* MPI_WIN_NULL if it cannot be had here */
    char *base;         /* on a page boundary */
    MPI_Aint peer_disp; /* the displacement of the peer's base */
};

/* MPI_Win_allocate or MPI_Win_allocate_shared. */
typedef int allocator_t(MPI_Aint, int, MPI_Info, MPI_Comm, void *, MPI_Win *);

/* All are collective, and every process gets a window or none does. */
struct window window_create(void *base, size_t size);
struct window window_allocate(const struct bench *bench, allocator_t *allocator, size_t size);
void window_free(struct window *window);

static inline bool window_exists(const struct window *window)
{
    return window->win != MPI_WIN_NULL;
}

#endif
