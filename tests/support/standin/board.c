/* Each process has one file: a board of slots for what it exports, and then its heap. A handle
 * names a slot, and a peer reopens the file through /proc. */
#include "engine.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

_Static_assert(sizeof(struct handle) <= HANDLE_SIZE, "a handle fits the vendors'");
_Static_assert(sizeof *((struct board *)0)->shared <= BOARD_SIZE, "the heap follows the board");

/* None is ever unmapped, so a mark may keep pointing at a slot. */
static struct board *boards;

static struct board *add_board(int pid, int file)
{
    struct board *board = engine_allocate(sizeof *board);
    *board = (struct board){.next = boards, .pid = pid, .file = file};
    board->shared = mmap(NULL, BOARD_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (board->shared == MAP_FAILED)
        violation("the stand-in cannot map the board of process %d", pid);
    return boards = board;
}

struct board *own_board(void)
{
    static struct board *own;
    if (own)
        return own;
    const int file = memfd_create("stand-in device", MFD_CLOEXEC);
    if (ftruncate(file, BOARD_SIZE))
        violation("the stand-in cannot make its board");
    own = add_board(getpid(), file);
    own->shared->rank = engine.rank;
    return own;
}

static struct board *board_of(const struct handle *handle)
{
    for (struct board *board = boards; board; board = board->next) {
        if (board->pid == handle->pid)
            return board;
    }
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", handle->pid, handle->file);
    const int file = open(path, O_RDWR | O_CLOEXEC);
    return file < 0 ? NULL : add_board(handle->pid, file);
}

struct slot *claim_slot(void)
{
    static uint64_t newest;
    struct slot *slots = own_board()->shared->slots;
    for (size_t i = 0; i < SLOTS_MAX; i++) {
        if (slots[i].id == 0 && slots[i].opens == 0) {
            slots[i].id = ++newest;
            return &slots[i];
        }
    }
    violation("the stand-in exports at most %d things at a time", SLOTS_MAX);
}

void write_handle(void *bytes, const struct slot *slot, struct handle details)
{
    /* Member by member, so that equal handles have equal padding. */
    struct handle handle;
    memset(&handle, 0, sizeof handle);
    handle.host = engine.host;
    handle.id = slot->id;
    handle.offset = details.offset;
    handle.size = details.size;
    handle.pid = own_board()->pid;
    handle.file = own_board()->file;
    handle.slot = (int)(slot - own_board()->shared->slots);
    handle.device = details.device;
    handle.is_event = details.is_event;
    memset(bytes, 0, HANDLE_SIZE);
    memcpy(bytes, &handle, sizeof handle);
}

enum result read_handle(const void *bytes, bool is_event, struct handle *handle,
                        struct board **owner)
{
    memcpy(handle, bytes, sizeof *handle);
    if (handle->host != engine.host || handle->is_event != is_event || handle->slot < 0 ||
        handle->slot >= SLOTS_MAX)
        return misuse(BAD_VALUE, "this is no such handle, or it comes from another host");
    if (handle->pid == own_board()->pid)
        return misuse(BAD_CONTEXT, "a process cannot open its own handle");
    *owner = board_of(handle);
    if (!*owner || (*owner)->shared->slots[handle->slot].id != handle->id)
        return misuse(BAD_VALUE, "the exporter has released what this handle names");
    return DONE;
}

void sleep_on(_Atomic uint32_t *word, uint32_t seen)
{
    pthread_mutex_unlock(&engine.lock);
    syscall(SYS_futex, word, FUTEX_WAIT, seen, NULL, NULL, 0);
    pthread_mutex_lock(&engine.lock);
}

static void wake(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT32_MAX, NULL, NULL, 0);
}

void raise_to(_Atomic uint32_t *word, uint32_t value)
{
    uint32_t seen = *word;
    while (seen < value && !atomic_compare_exchange_weak(word, &seen, value))
        continue;
    wake(word);
}

void ring(struct board *board)
{
    board->shared->bell++;
    wake(&board->shared->bell);
}

static _Noreturn void *answer_bell(void *argument)
{
    struct board *board = argument;
    pthread_mutex_lock(&engine.lock);
    for (;;) {
        const uint32_t seen = board->shared->bell;
        start_wanted_work();
        sleep_on(&board->shared->bell, seen);
    }
}

void watch(struct board *board)
{
    if (!board->watched)
        start_thread(answer_bell, board);
    board->watched = true;
}
