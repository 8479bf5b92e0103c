/* Device memory between processes. */
#include "engine.h"

#include <sys/mman.h>

enum result export_memory(void *handle, void *address, int device)
{
    STEP(need_context(device));
    struct block *block = find_block(address);
    if (!engine.ipc)
        return NOT_SUPPORTED;
    if (!block || block->kind != PLAIN)
        return BAD_VALUE;
    if (block->address != address)
        misuse(DONE, "a handle names a whole allocation, and %p is not its base", address);
    if (!block->slot)
        block->slot = claim_slot();
    counters()->odd_exports += block->size % (2 * MIB) != 0;
    write_handle(handle, block->slot,
                 (struct handle){.offset = heap_offset(block),
                                 .size = block->size,
                                 .device = physical_device(block->device)});
    return DONE;
}

/* The mapping that covers some of the same addresses in the exporter. */
static struct block *find_mapping(const struct board *owner, const struct handle *handle,
                                  int device)
{
    struct block *block;
    for (size_t i = 0; (block = nth_block(i)); i++) {
        if (block->owner == owner && block->device == device &&
            block->far_offset < handle->offset + handle->size &&
            handle->offset < block->far_offset + block->size)
            break;
    }
    return block;
}

static struct block *add_mapping(struct board *owner, const struct handle *handle, int device)
{
    struct block *block = add_device_block(IMPORTED, device, handle->size);
    if (!block)
        violation("the stand-in has run out of addresses");
    block->bytes = mmap(NULL, handle->size, PROT_READ | PROT_WRITE, MAP_SHARED, owner->file,
                        (off_t)(BOARD_SIZE + handle->offset));
    if (block->bytes == MAP_FAILED)
        violation("the stand-in cannot map a peer's memory");
    block->owner = owner;
    block->far_offset = handle->offset;
    block->far_id = handle->id;
    block->slot = &owner->shared->slots[handle->slot];
    block->slot->opens++;
    return block;
}

/* Copies reach every device anyway, so this only checks the call. */
enum result reach_peer(int device, int peer, unsigned flags)
{
    STEP(need_context(device));
    STEP(check_ordinal(peer));
    if (peer == device || flags != 0)
        violation("peer access needs another device, and no flags");
    return engine.peers ? DONE : NO_PEERS;
}

enum result open_memory(void **address, const void *handle_bytes, bool enable_peers, int device)
{
    struct handle handle;
    struct board *owner = NULL;
    STEP(need_context(device));
    if (!enable_peers)
        return misuse(BAD_VALUE, "the flags must ask for lazy peer access");
    STEP(read_handle(handle_bytes, false, &handle, &owner));
    if (handle.device != physical_device(device) && !engine.peers)
        return NO_PEERS;
    struct block *block = find_mapping(owner, &handle, device);
    if (block && block->far_id != handle.id)
        return misuse(ALREADY_MAPPED, "the exporter's earlier allocation there is still mapped");
    if (!block)
        block = add_mapping(owner, &handle, device);
    block->opens++;
    counters()->memory_opens++;
    *address = block->address;
    return DONE;
}

enum result close_memory(void *address)
{
    struct block *block = find_block(address);
    if (!block || block->address != address || block->kind != IMPORTED)
        return misuse(BAD_VALUE, "%p is not the start of an open mapping", address);
    if (--block->opens > 0)
        return DONE;
    if (is_in_use(block))
        violation("queued work still uses the mapping at %p", address);
    munmap(block->bytes, block->size);
    block->slot->opens--;
    remove_block(block);
    return DONE;
}

void withdraw(struct block *block)
{
    if (!block->slot)
        return;
    if (block->slot->opens > 0 && !is_application)
        violation("importers must close before the exporter frees %p", (void *)block->address);
    block->slot->id = 0;
}

void check_not_stale(const struct block *block)
{
    if (block && block->kind == IMPORTED && block->slot->id != block->far_id)
        violation("the mapping at %p is stale: its exporter freed it", (void *)block->address);
}
