/* Allocations. Device addresses lie in a range that the host cannot touch, and their bytes at the
 * same offsets in a file that peers can map. */
#include "engine.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define HEAP_SIZE (5 * CAPACITY) /* imports and virtual memory take addresses too */
#define POISON 0xdb
#define POISON_MAX (32 * MIB)

uint64_t newest_block;

static char *addresses, *storage;
static size_t page, allocated;
static struct block **blocks; /* by address */
static size_t count;
static struct sigaction earlier_action;

static bool is_device_address(const void *address)
{
    return addresses && (uintptr_t)address - (uintptr_t)addresses < HEAP_SIZE;
}

/* The access is tried again on return, and meets the earlier action. */
static void explain_fault(int number, siginfo_t *info, void *context)
{
    static const char text[] = "stand-in: the host touched a device address\n";
    (void)context;
    if (is_device_address(info->si_addr) && write(STDERR_FILENO, text, sizeof text - 1) < 0)
        _exit(EXIT_FAILURE);
    sigaction(number, &earlier_action, NULL);
}

void start_memory(void)
{
    const int file = own_board()->file;
    page = (size_t)sysconf(_SC_PAGESIZE);
    addresses = mmap(NULL, HEAP_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    storage = mmap(NULL, HEAP_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file, BOARD_SIZE);
    if (addresses == MAP_FAILED || storage == MAP_FAILED || ftruncate(file, BOARD_SIZE + HEAP_SIZE))
        violation("the stand-in cannot map its heap");
    madvise(addresses, HEAP_SIZE, MADV_DONTDUMP);
    madvise(storage, HEAP_SIZE, MADV_DONTDUMP);
    const struct sigaction action = {.sa_sigaction = explain_fault, .sa_flags = SA_SIGINFO};
    sigaction(SIGSEGV, &action, &earlier_action);
}

/* The index of the first block that ends after `address`. */
static size_t first_after(const void *address)
{
    size_t low = 0, high = count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if ((uintptr_t)blocks[middle]->address + blocks[middle]->size <= (uintptr_t)address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct block *nth_block(size_t index)
{
    return index < count ? blocks[index] : NULL;
}

struct block *first_within(const void *address, size_t size)
{
    struct block *block = nth_block(first_after(address));
    return block && (uintptr_t)block->address < (uintptr_t)address + size ? block : NULL;
}

struct block *find_block(const void *address)
{
    return first_within(address, 1);
}

static enum standin_object object_of(const struct block *block)
{
    if (block->kind == IMPORTED)
        return STANDIN_MAPPING;
    return is_on_host(block) ? STANDIN_PINNED : STANDIN_MEMORY;
}

static struct block *add_block(enum block_kind kind, int device, char *address, size_t size)
{
    struct block *block = engine_allocate(sizeof *block);
    *block = (struct block){.size = size, .id = ++newest_block, .kind = kind, .device = device};
    block->address = block->bytes = address;
    block->context = made_context;
    block->counted = note_made(object_of(block));

    const size_t at = first_after(address);
    blocks = realloc(blocks, (count + 1) * sizeof(struct block *));
    if (!blocks)
        violation("the stand-in itself is out of memory");
    memmove(blocks + at + 1, blocks + at, (count++ - at) * sizeof(struct block *));
    blocks[at] = block;
    return block;
}

/* The lowest address that fits, so that a freed one comes back at once. */
struct block *add_device_block(enum block_kind kind, int device, size_t size)
{
    char *address = addresses;
    for (size_t i = first_after(address); i < count; i++) {
        if ((size_t)(blocks[i]->address - address) >= size)
            break;
        address = align_up(blocks[i]->address + blocks[i]->size, page);
    }
    if (!fits((size_t)(address - addresses), size, (size_t)(virtual_start() - addresses)))
        return NULL;
    return add_block(kind, device, address, size);
}

char *virtual_start(void)
{
    return align_up(addresses + HEAP_SIZE - CAPACITY, GRANULE) - GRANULE;
}

void add_chunk_block(int device, char *address, size_t size)
{
    struct block *block = add_block(CHUNK, device, address, size);
    block->bytes = storage + heap_offset(block);
    allocated += size;
}

void remove_block(struct block *block)
{
    const size_t at = first_after(block->address);
    memmove(blocks + at, blocks + at + 1, (--count - at) * sizeof(struct block *));
    note_gone(object_of(block), block->counted);
    free(block);
}

size_t heap_offset(const struct block *block)
{
    return (size_t)(block->address - addresses);
}

size_t free_bytes(void)
{
    return CAPACITY - allocated;
}

enum result locate(const void *address, size_t size, struct block **block)
{
    *block = first_within(address, size);
    if (!*block && (!address || is_device_address(address)))
        return misuse(BAD_VALUE, "%p is in no allocation", address);
    if (*block && !has_bytes(*block, address, size))
        return misuse(BAD_VALUE, "%zu bytes at %p lie partly outside the %s of %zu bytes at %p",
                      size, address, is_on_host(*block) ? "pinned range" : "allocation",
                      (*block)->size, (void *)(*block)->address);
    return DONE;
}

enum result allocate_memory(void **address, size_t size, enum block_kind kind, int device)
{
    STEP(need_context(device));
    if (size == 0)
        return misuse(BAD_VALUE, "the size is 0");
    if (size > free_bytes())
        return NO_MEMORY;
    struct block *block = NULL;
    if (kind == PLAIN || kind == POOL || kind == OF_HSA) {
        block = add_device_block(kind, device, size);
        if (block)
            block->bytes = storage + heap_offset(block);
    } else {
        char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (bytes != MAP_FAILED)
            block = add_block(kind, device, bytes, size);
    }
    if (!block)
        return NO_MEMORY;
    memset(block->bytes, POISON, min_size(size, POISON_MAX));
    allocated += size;
    *address = block->address;
    return DONE;
}

/* A real driver may wait here, and promises nothing. */
static void check_unused(const struct block *block)
{
    if (is_application)
        sync_device(block->device);
    if (is_in_use(block))
        violation("queued work still uses the memory at %p", (void *)block->address);
}

void release_block(struct block *block)
{
    check_unused(block);
    withdraw(block);
    if (block->bytes == block->address)
        munmap(block->bytes, block->size);
    else
        madvise(block->bytes, round_up(block->size, page), MADV_REMOVE);
    allocated -= block->size;
    remove_block(block);
}

enum result free_memory(void *address, bool on_host)
{
    struct block *block = find_block(address);
    if (!block || block->address != address || is_on_host(block) != on_host ||
        block->kind == IMPORTED || block->kind == REGISTERED || block->kind == CHUNK)
        return misuse(BAD_VALUE, "%p is not the start of an allocation that this call frees",
                      address);
    release_block(block);
    return DONE;
}

enum result pin(void *address, size_t size, int device)
{
    STEP(need_context(device));
    if (!address || size == 0 || is_device_address(address))
        return misuse(BAD_VALUE, "%zu bytes at %p cannot be pinned", size, address);
    if (first_within(address, size))
        return misuse(ALREADY_PINNED, "some of the %zu bytes at %p are pinned", size, address);
    add_block(REGISTERED, device, address, size);
    return DONE;
}

enum result unpin(void *address)
{
    struct block *block = find_block(address);
    if (!block || block->address != address || block->kind != REGISTERED)
        return misuse(NOT_PINNED, "%p was not pinned", address);
    check_unused(block);
    remove_block(block);
    return DONE;
}

enum result address_range(void **base, size_t *size, const void *address)
{
    const struct block *block = find_block(address);
    if (!block)
        return NOT_FOUND;
    if (base)
        *base = block->address;
    if (size)
        *size = block->size;
    return DONE;
}
