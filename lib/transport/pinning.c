#include "transport/pinning.h"

#include "job/quota.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>

#ifndef MADV_POPULATE_READ /* Linux 5.14 */
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

/* UCX's own pools grow by 10 MiB at a time, and it spins for ever when one cannot. */
#define LEFT_TO_MPI (32 * MIB)

atomic_size_t rdmai_pins_reserved;

static size_t pin_room(void)
{
    const struct process_status status = rdmai_process_status();
    if (status.pinned == 0)
        return SIZE_MAX;
    const size_t memory = (size_t)sysconf(_SC_PHYS_PAGES) * page_size();
    const size_t limit =
        status.may_lock_any ? memory : min_size(rdmai_limit_on(RLIMIT_MEMLOCK), memory);
    return excess(limit, status.pinned + rdmai_pins_reserved + LEFT_TO_MPI);
}

void rdmai_pinning_open(struct pinning *pinning)
{
    const struct process_status status = rdmai_process_status();
    if (pinning->active || status.pinned == 0)
        return;
    pinning->active = true;
    pinning->limited = !status.may_lock_any && rdmai_limit_on(RLIMIT_MEMLOCK) != SIZE_MAX;
    pinning->watch = rdmai_mappings_watch();
}

void rdmai_pinning_close(struct pinning *pinning)
{
    if (pinning->active)
        rdmai_mappings_unwatch(pinning->watch);
    pinning->active = false;
}

rdma_status_t rdmai_check_pin_room(struct job *job, size_t size)
{
    if (size <= pin_room())
        return RDMA_SUCCESS;
    return FAIL(job, RDMA_ERR_LIMIT, "ulimit -l leaves no room to register %zu bytes", size);
}

/* Faults the pages in, as registration would. Gives 0 or an errno. */
static int populate(uintptr_t start, uintptr_t end, int advice)
{
    start &= ~(page_size() - 1);
    return madvise((void *)start, end - start, advice) ? errno : 0;
}

struct unchecked {
    uintptr_t start, end;
};

static bool check_mapping(void *data, const struct memory_mapping *mapping)
{
    struct unchecked *rest = data;
    const uintptr_t end = min_size(mapping->end, rest->end);
    if (mapping->start > rest->start || !mapping->writable || mapping->written_back)
        return false;
    if (mapping->has_file && populate(end - 1, end, MADV_POPULATE_READ) == EFAULT)
        return false; /* it passes the end of its file */
    rest->start = end;
    return true;
}

static bool is_pinnable(const char *base, size_t size)
{
    struct unchecked rest = {(uintptr_t)base, (uintptr_t)base + size};
    if (size > 0)
        rdmai_each_mapping(rest.start, size, check_mapping, &rest);
    return rest.start == rest.end;
}

rdma_status_t rdmai_check_mappings(struct job *job, const char *base, size_t size)
{
    if (is_pinnable(base, size))
        return RDMA_SUCCESS;
    return FAIL(job, RDMA_ERR_LIMIT, "%zu bytes at %p cannot be registered", size, (void *)base);
}

static bool list_file(void *data, const struct memory_mapping *mapping)
{
    struct pinning *pinning = data;
    if (!mapping->written_back)
        return true;
    if (pinning->nfiles < SHARED_FILES_MAX)
        pinning->files[pinning->nfiles++].start = mapping->start;
    pinning->files[pinning->nfiles - 1].end = mapping->end;
    return true;
}

static void list_files(struct pinning *pinning)
{
    pinning->faults = rdmai_page_faults();
    pinning->nfiles = 0;
    rdmai_each_mapping(0, SIZE_MAX, list_file, pinning);
    pinning->listed = true;
}

/* Costs two cheap system calls, unless `ulimit -l` applies or the mappings have changed. */
static void survey(struct pinning *pinning)
{
    const size_t mark = rdmai_mappings_mark(pinning->watch);
    pinning->listed = false;
    if (mark != pinning->mark)
        list_files(pinning);
    pinning->mark = mark;
    pinning->room = rdmai_limit_on(RLIMIT_MEMLOCK) == SIZE_MAX ? SIZE_MAX : pin_room();
    pinning->surveyed = true;
}

/* The mark misses a file that replaces another mapping of the same size, so look at the page. */
static bool may_be_unlisted(const struct pinning *pinning, uintptr_t address)
{
    const enum page_kind kind = rdmai_page_kind(pinning->watch, address);
    return kind == PAGE_UNKNOWN || (kind == PAGE_OF_FILE && rdmai_page_faults() != pinning->faults);
}

static bool touches_file(struct pinning *pinning, uintptr_t start, uintptr_t end)
{
    if (!pinning->listed && (may_be_unlisted(pinning, start) || may_be_unlisted(pinning, end - 1)))
        list_files(pinning);
    for (size_t i = 0; i < pinning->nfiles; i++) {
        if (start < pinning->files[i].end && pinning->files[i].start < end)
            return true;
    }
    return false;
}

/* A kernel that does not know the advice refuses it even for no bytes. */
static bool is_writable(const char *base, size_t size)
{
    if (populate((uintptr_t)base, (uintptr_t)base + size, MADV_POPULATE_WRITE) == 0)
        return true;
    return populate(0, 0, MADV_POPULATE_WRITE) == EINVAL && is_pinnable(base, size);
}

/* Only a put needs the check for writing: MPI can send a message from read-only memory, and a
 * receive buffer is always writable. A strided end is put from the stage. */
bool rdmai_may_pin(struct pinning *pinning, const struct rendezvous *rndv, bool by_put)
{
    if (rndv->size <= ALWAYS_PINNED || rndv->window > NO_WINDOW)
        return true;
    if (!pinning->surveyed)
        survey(pinning);
    const struct access bounds = access_of(rndv);
    if (rndv->size > pinning->room || touches_file(pinning, bounds.start, bounds.end) ||
        (by_put && !has_gaps(rndv) && !is_writable(rndv->bytes, rndv->size)))
        return false;
    pinning->room -= rndv->size;
    return true;
}

/* MPIs register only buffers whose type has no gaps, and pack the others through buffers of their
 * own. This type has a gap after its last byte, so it still matches plain bytes. */
rdma_status_t rdmai_post_unpinned(struct job *job, enum posting how, char *bytes, int size, int pid,
                                  int tag, MPI_Request *request)
{
    MPI_Datatype dense, padded;
    TRY_MPI(job, MPI_Type_contiguous, size, MPI_BYTE, &dense);
    TRY_MPI(job, MPI_Type_create_resized, dense, 0, (MPI_Aint)size + 1, &padded);
    TRY_MPI(job, MPI_Type_commit, &padded);
    TRY(post_typed(job, how, bytes, 1, padded, pid, tag, request));
    TRY_MPI(job, MPI_Type_free, &dense);
    return CALL_MPI(job, MPI_Type_free, &padded);
}
