#include "transport/shm/segment.h"

#include "job/quota.h"
#include "job/wait.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* How the node's first process identifies its object to the others. A name is not enough, as a
 * process may have another /dev/shm. All zeros means that there is no object. */
enum { OBJECT_NONCE, OBJECT_DEVICE, OBJECT_INODE, OBJECT_WORDS };

struct segment_name {
    char text[32];
};

/* The bytes mapped by the segments of all contexts. */
static _Atomic size_t mapped_bytes;

size_t rdmai_segment_max(void)
{
    return rdmai_segment_quota(mapped_bytes);
}

static struct segment_name name_of(int64_t nonce)
{
    struct segment_name name;
    snprintf(name.text, sizeof name.text, "/librdma-%016" PRIx64, (uint64_t)nonce);
    return name;
}

static void create_object(int64_t object[OBJECT_WORDS], size_t size)
{
    const int64_t nonce = (int64_t)(rdmai_nonce() >> 1 | 1);
    const int file = shm_open(name_of(nonce).text, O_RDWR | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
    if (file < 0)
        return;
    struct stat facts;
    if (ftruncate(file, (off_t)size) == 0 && fstat(file, &facts) == 0) {
        object[OBJECT_NONCE] = nonce;
        object[OBJECT_DEVICE] = (int64_t)facts.st_dev;
        object[OBJECT_INODE] = (int64_t)facts.st_ino;
    } else {
        shm_unlink(name_of(nonce).text);
    }
    close(file);
}

/* No file descriptor stays open while we wait, as MPI may need the last one. */
static bool map_object(struct segment *segment, const int64_t object[OBJECT_WORDS], size_t size)
{
    const int file = shm_open(name_of(object[OBJECT_NONCE]).text, O_RDWR, 0);
    if (file < 0)
        return false;
    struct stat facts;
    char *base = MAP_FAILED;
    if (fstat(file, &facts) == 0 && (int64_t)facts.st_dev == object[OBJECT_DEVICE] &&
        (int64_t)facts.st_ino == object[OBJECT_INODE])
        base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (base == MAP_FAILED)
        return false;
    segment->memory = (struct stretch){base, size};
    mapped_bytes += size;
    return true;
}

static rdma_status_t map_everywhere(struct segment *segment, struct node *node,
                                    int64_t object[OBJECT_WORDS], size_t size, bool *open)
{
    TRY(rdmai_allreduce(node->job, node->comm, object, OBJECT_WORDS, MPI_BOR));
    *open = *open && object[OBJECT_NONCE] && map_object(segment, object, size);
    return rdmai_all(node->job, node->comm, open);
}

static rdma_status_t share_object(struct segment *segment, struct node *node, bool *open)
{
    size_t size = 0;
    for (int rank = 0; rank < node->size; rank++)
        size += segment->parts[rank].size;
    *open = size <= rdmai_dev_shm_free() && size <= rdmai_segment_max();

    int64_t object[OBJECT_WORDS] = {0};
    if (*open && node->rank == 0)
        create_object(object, size);
    const int64_t created = object[OBJECT_NONCE];
    const rdma_status_t status = map_everywhere(segment, node, object, size, open);
    if (created)
        shm_unlink(name_of(created).text);
    return status;
}

rdma_status_t rdmai_segment_open(struct segment *segment, struct node *node, size_t size)
{
    struct stretch *parts = calloc((size_t)node->size, sizeof *parts);
    bool open = parts != NULL;
    segment->parts = parts; /* it stays after a final error, as MPI may still write to it */
    TRY(rdmai_all(node->job, node->comm, &open));
    if (parts && open) {
        parts[node->rank].size = round_up(size, page_size());
        TRY(rdmai_allgather(node->job, node->comm, parts, sizeof *parts));
        TRY(share_object(segment, node, &open));
    }
    if (!parts || !open) {
        rdmai_segment_close(segment);
        return RDMA_SUCCESS;
    }
    char *next = segment->memory.base;
    for (int rank = 0; rank < node->size; rank++) {
        parts[rank].base = next;
        next += parts[rank].size;
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_segment_try(struct node *node, size_t size)
{
    struct segment segment = {0};
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): after a final error, MPI keeps the table. */
    TRY(rdmai_segment_open(&segment, node, size));
    const bool backed = segment.parts && rdmai_populate(segment.parts[node->rank].base, size);
    rdmai_segment_close(&segment);
    return backed ? RDMA_SUCCESS
                  : FAIL(node->job, RDMA_ERR_LIMIT, "there is no shared memory to be had");
}

void rdmai_segment_close(struct segment *segment)
{
    if (segment->memory.base)
        munmap(segment->memory.base, segment->memory.size);
    mapped_bytes -= segment->memory.size;
    free(segment->parts);
    *segment = (struct segment){0};
}

void rdmai_segment_close_before(struct segment *segment, struct stretch pages)
{
    struct stretch *memory = &segment->memory;
    const size_t before = (size_t)(pages.base - memory->base), gone = before + pages.size;
    munmap(memory->base, before);
    mapped_bytes -= gone;
    *memory = (struct stretch){memory->base + gone, memory->size - gone};
}

/* When the kernel does the writing, a missing page is an error code instead of a signal. Unlike
 * MADV_POPULATE_WRITE, this works on every kernel, and it clears old bytes in the same pass. */
bool rdmai_populate(char *bytes, size_t size)
{
    const int zeros = open("/dev/zero", O_RDONLY | O_CLOEXEC);
    if (zeros < 0)
        return false;
    while (size > 0) {
        const ssize_t count = read(zeros, bytes, min_size(size, GIB));
        if (count < 0 && errno == EINTR)
            continue;
        if (count <= 0)
            break;
        bytes += count;
        size -= (size_t)count;
    }
    close(zeros);
    return size == 0;
}
