/* Virtual memory: reserved addresses, on which chunks are mapped side by side or with gaps. Each
 * mapping is a block. Unlike on a real device, a chunk's bytes do not outlast its mapping. */
#include "engine.h"

#include <stdlib.h>

struct chunk {
    size_t size;
    int device;
};

static struct reservation *reservations; /* by address */

enum result reserve_addresses(void **address, size_t size)
{
    if (size == 0 || size % GRANULE)
        return misuse(BAD_VALUE, "%zu bytes are no whole granules", size);
    char *start = virtual_start();
    struct reservation **link = &reservations;
    for (; *link && (size_t)((*link)->address - start) < size; link = &(*link)->next)
        start = (*link)->address + (*link)->size;
    if (!fits((size_t)(start - virtual_start()), size, CAPACITY))
        return NO_MEMORY;
    struct reservation *reservation = engine_allocate(sizeof *reservation);
    *reservation = (struct reservation){*link, start, size};
    *link = reservation;
    return ANSWER(address, start);
}

static struct reservation **find_link(const char *address, size_t size)
{
    struct reservation **link = &reservations;
    while (*link && !fits((uintptr_t)address - (uintptr_t)(*link)->address, size, (*link)->size))
        link = &(*link)->next;
    return link;
}

const struct reservation *reservation_of(const void *address)
{
    return *find_link(address, 1);
}

enum result free_addresses(void *address, size_t size)
{
    struct reservation **link = find_link(address, size), *reservation = *link;
    if (!reservation || reservation->size != size || first_within(address, size))
        return misuse(BAD_VALUE, "%p is no whole reservation, or some of it is mapped", address);
    *link = reservation->next;
    free(reservation);
    return DONE;
}

enum result create_chunk(void **handle, size_t size, int device)
{
    STEP(check_ordinal(device));
    if (size == 0 || size % GRANULE)
        return misuse(BAD_VALUE, "%zu bytes are no whole granules", size);
    struct chunk *chunk = engine_allocate(sizeof *chunk);
    *chunk = (struct chunk){size, device};
    return ANSWER(handle, chunk);
}

enum result release_chunk(void *handle)
{
    free(handle);
    return DONE;
}

enum result map_chunk(void *address, size_t size, const void *handle)
{
    const struct chunk *chunk = handle;
    if (size != chunk->size || !*find_link(address, size) || first_within(address, size))
        return misuse(BAD_VALUE, "%zu bytes at %p are not reserved and free", size, address);
    add_chunk_block(chunk->device, address, size);
    return DONE;
}

enum result unmap_chunk(void *address, size_t size)
{
    struct block *block = find_block(address);
    if (!block || block->kind != CHUNK || block->address != address || block->size != size)
        return misuse(BAD_VALUE, "%zu bytes at %p are not one mapping", size, address);
    release_block(block);
    return DONE;
}

enum result need_chunk(const void *address)
{
    const struct block *block = find_block(address);
    return block && block->kind == CHUNK ? DONE : BAD_VALUE;
}

bool has_bytes(const struct block *block, const void *address, size_t size)
{
    const size_t offset = (uintptr_t)address - (uintptr_t)block->address;
    size_t room = block->size;
    while (block->kind == CHUNK && !fits(offset, size, room) &&
           need_chunk(block->address + room) == DONE)
        room += find_block(block->address + room)->size;
    return fits(offset, size, room);
}
