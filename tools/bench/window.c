#include "window.h"

#include <string.h>
#include <sys/statvfs.h>

static bool all_agree(bool mine)
{
    int all = mine;
    MPI_Allreduce(MPI_IN_PLACE, &all, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    return all;
}

/* Where /dev/shm is too small, as in many containers, MPIs hang or crash instead of refusing. */
static bool shm_has_room(const struct bench *bench, size_t size)
{
    struct statvfs shm;
    size_t needed = (size_t)(bench->one_node ? bench->nprocs : 1) * size + ((size_t)4 << 20);
    return all_agree(statvfs("/dev/shm", &shm) != 0 || shm.f_bavail * shm.f_frsize >= needed);
}

static void expect_refusal(void)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
}

/* A window that only some processes got is abandoned, because freeing it is collective. */
static bool granted(struct window *window, int error)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    if (!all_agree(error == MPI_SUCCESS))
        window->win = MPI_WIN_NULL;
    return window_exists(window);
}

/* MPI aligns its memory to as little as 8 bytes, and differently on each process. */
static void align_and_clear(const struct bench *bench, struct window *window, size_t size)
{
    MPI_Aint padding = (MPI_Aint)(-(uintptr_t)window->base % PAGE_BYTES);
    window->base += padding;
    memset(window->base, 0, size);
    MPI_Sendrecv(&padding, 1, MPI_AINT, (bench->pid + bench->nprocs - 1) % bench->nprocs, 0,
                 &window->peer_disp, 1, MPI_AINT, bench->peer, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
}

/* These hints are true of all our windows, and MPI may be faster for knowing them. */
static MPI_Info hints(void)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "no_locks", "true");
    MPI_Info_set(info, "same_size", "true");
    MPI_Info_set(info, "same_disp_unit", "true");
    return info;
}

struct window window_create(void *base, size_t size)
{
    struct window window = {.win = MPI_WIN_NULL, .base = base};
    MPI_Info info = hints();
    expect_refusal();
    granted(&window, MPI_Win_create(base, (MPI_Aint)size, 1, info, MPI_COMM_WORLD, &window.win));
    MPI_Info_free(&info);
    return window;
}

struct window window_allocate(const struct bench *bench, allocator_t *allocator, size_t size)
{
    struct window window = {.win = MPI_WIN_NULL};
    size_t padded = size + PAGE_BYTES;
    if (!shm_has_room(bench, padded))
        return window;
    MPI_Info info = hints();
    expect_refusal();
    int error =
        allocator((MPI_Aint)padded, 1, info, MPI_COMM_WORLD, (void *)&window.base, &window.win);
    if (granted(&window, error))
        align_and_clear(bench, &window, size);
    MPI_Info_free(&info);
    return window;
}

void window_free(struct window *window)
{
    if (!window_exists(window))
        return;
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
    MPI_Win_free(&window->win);
}
