/* The stand-in driver without a vendor's names. The faces, cuda.c and hip.c, translate.
 *
 * One lock covers everything. A face's entry point takes it through ENTER. */
#ifndef TESTS_STANDIN_ENGINE_H
#define TESTS_STANDIN_ENGINE_H

#include "standin.h"
#include "util/common.h"

#include <pthread.h>

#define EXPORTED __attribute__((visibility("default")))
#define DEVICES_MAX 8
#define CAPACITY (16 * GIB)
#define GRANULE (2 * MIB) /* of virtual memory */
#define NO_DEVICE (-1)
#define PITCH_MAX 0x7fffffff
#define HANDLE_SIZE 64

enum result {
    DONE,
    NOT_READY,
    BAD_VALUE,
    BAD_DEVICE,
    BAD_CONTEXT,
    BAD_HANDLE,
    BAD_IMAGE,
    NO_MEMORY,
    NO_INIT,
    NO_DEVICES,
    NOT_FOUND,
    NOT_SUPPORTED,
    ALREADY_MAPPED,
    ALREADY_PINNED,
    NOT_PINNED,
    NO_PEERS,
    ALREADY_PEERS,
    IN_CAPTURE,
    JOINS_CAPTURE,
    FAULTED,
    INJECTED,
    RESULTS
};

/* Leaves the function with the result of a step that failed. */
#define STEP(step)                                                                                 \
    do {                                                                                           \
        const enum result stepped = (step);                                                        \
        if (stepped != DONE)                                                                       \
            return stepped;                                                                        \
    } while (0)

/* ---- state.c ---- */

enum schedule { LATE, EARLY, SEEDED };

extern struct engine {
    pthread_mutex_t lock;
    enum schedule schedule;
    int devices;
    bool ipc, peers;
    bool starts_itself; /* as HIP does, with no call to initialise it */
    int hip_major;      /* or 0 for that of the headers */
    bool faults_pages;
    _Atomic unsigned quirks;
    _Atomic bool started;
    int rank;
    uint64_t host; /* differs between the pretend hosts of one machine */
    struct standin_counters counters;
} engine;

extern _Thread_local bool is_application, is_in_callback;

/* The thread's context, unless that is a primary one. Memory, streams and events belong to it. */
extern _Thread_local void *made_context;

/* `work` is not evaluated if the call fails at the door. */
#define ENTER(kind, work) leave(enter(__func__, kind) ?: (work))

/* The work of a call that only answers. */
#define ANSWER(place, value) (*(place) = (value), DONE)

/* The same for a call that gets or changes the thread's context or device. */
#define OF_CONTEXT(work) (counters()->context_calls++, (work))

enum result enter(const char *call, enum standin_call kind);
enum result leave(enum result result);

/* For what a real driver lets pass, with an undefined result. */
_Noreturn void violation(const char *format, ...) PRINTF_LIKE(1, 2);
/* For what a real driver refuses. Returns only when lenient. */
enum result misuse(enum result result, const char *format, ...) PRINTF_LIKE(2, 3);

/* The counters that this thread's calls go to. */
struct standin_counters *counters(void);
/* Gives what note_gone() needs to know. */
bool note_made(enum standin_object kind);
void note_gone(enum standin_object kind, bool counted);

void *engine_allocate(size_t size);
uint64_t engine_draw(uint64_t bound);
void start_thread(void *(*body)(void *), void *argument);
const char *result_text(enum result result);

enum result need_context(int device);
/* For work on a stream. Without a context it is refused, but that is no misuse. */
enum result need_current(int device);
enum result priority_range(int *least, int *greatest);
enum result check_ordinal(int device);
/* The same in all processes on a host, unlike the ordinal. */
int physical_device(int device);
enum result device_name(char *name, int size, int device);

/* ---- memory.c ---- */

enum block_kind { PLAIN, POOL, CHUNK, OF_HSA, MANAGED, PINNED, REGISTERED, IMPORTED };

struct block {
    char *address, *bytes; /* the same, where the host may touch them */
    size_t size;
    uint64_t id; /* never reused */
    enum block_kind kind;
    int device;
    void *context;
    bool counted;
    struct slot *slot; /* if exported or imported */
    struct board *owner;
    size_t far_offset;
    uint64_t far_id;
    int opens;
};

extern uint64_t newest_block;

static inline bool is_on_host(const struct block *block)
{
    return !block || block->kind == PINNED || block->kind == REGISTERED;
}

void start_memory(void);
struct block *find_block(const void *address);
struct block *first_within(const void *address, size_t size);
struct block *nth_block(size_t index);
/* NULL if there is no room. The caller sets `bytes`. */
struct block *add_device_block(enum block_kind kind, int device, size_t size);
/* The addresses for virtual memory, of which there are CAPACITY. */
char *virtual_start(void);
void add_chunk_block(int device, char *address, size_t size);
void remove_block(struct block *block);
/* Frees its bytes too. */
void release_block(struct block *block);
size_t heap_offset(const struct block *block);
size_t free_bytes(void);
/* Sets `*block` to the one that holds all of the bytes, or to NULL if they are all pageable. */
enum result locate(const void *address, size_t size, struct block **block);
enum result allocate_memory(void **address, size_t size, enum block_kind kind, int device);
enum result free_memory(void *address, bool on_host);
enum result pin(void *address, size_t size, int device);
enum result unpin(void *address);
enum result address_range(void **base, size_t *size, const void *address);

/* ---- virtual.c ---- */

struct reservation {
    struct reservation *next;
    char *address;
    size_t size;
};

enum result reserve_addresses(void **address, size_t size);
enum result free_addresses(void *address, size_t size);
const struct reservation *reservation_of(const void *address);
enum result create_chunk(void **handle, size_t size, int device);
enum result release_chunk(void *handle);
enum result map_chunk(void *address, size_t size, const void *handle);
enum result unmap_chunk(void *address, size_t size);
enum result need_chunk(const void *address);
/* Whether the bytes lie in the block, or go on from that chunk into others with no gap. */
bool has_bytes(const struct block *block, const void *address, size_t size);

/* ---- board.c: the part of a process's file that peers read and write ---- */

#define SLOTS_MAX 4096
#define BOARD_SIZE MIB /* the heap follows it in the file */

struct slot {
    _Atomic uint64_t id; /* 0 if free */
    _Atomic uint32_t opens;
    _Atomic uint32_t recorded, wanted, completed; /* an event's tickets; they never start over */
};

struct board {
    struct board *next;
    int pid, file;
    bool watched;
    struct {
        int rank;
        _Atomic uint32_t bell; /* rung when a ticket is wanted */
        struct slot slots[SLOTS_MAX];
    } * shared;
};

struct handle {
    uint64_t host, id, offset, size;
    int pid, file, slot, device;
    bool is_event;
};

struct board *own_board(void);
struct slot *claim_slot(void);
void write_handle(void *bytes, const struct slot *slot, struct handle details);
enum result read_handle(const void *bytes, bool is_event, struct handle *handle,
                        struct board **owner);
/* Lets go of the lock, and sleeps while `*word` is `seen`. */
void sleep_on(_Atomic uint32_t *word, uint32_t seen);
void raise_to(_Atomic uint32_t *word, uint32_t value);
void ring(struct board *board);
/* From now on, the board's bell starts the work that peers wait for. */
void watch(struct board *board);

/* ---- sharing.c ---- */

enum result export_memory(void *handle, void *address, int device);
enum result reach_peer(int device, int peer, unsigned flags);
enum result open_memory(void **address, const void *handle_bytes, bool enable_peers, int device);
enum result close_memory(void *address);
/* Before the exporter frees it. */
void withdraw(struct block *block);
/* Before queued work touches it. */
void check_not_stale(const struct block *block);

/* ---- streams.c ---- */

struct stream;

/* A point in the work of a local stream, or a ticket of an interprocess event. Zero is reached. */
struct mark {
    struct stream *stream;
    struct board *board;
    struct slot *slot;
    uint64_t ticket;
};

/* The start of every kind of queued work. It is freed once done. */
struct op {
    void (*perform)(struct op *op); /* or NULL */
    bool on_own_thread;             /* and without the lock */
    struct mark after, signals;
    const struct block *uses[2];

    struct op *next;
    uint64_t deadline, rank;
    struct standin_write entry; /* its order is 0 unless it is logged */
};

struct stream_facts {
    int priority;
    bool blocking;
};

enum result create_stream(void **handle, bool blocking, int priority, int device);
enum result destroy_stream(void *handle);
/* NULL and the vendors' special handles name streams of `device`. */
enum result find_stream(struct stream **stream, void *handle, int device);
enum result describe_stream(struct stream_facts *facts, void *handle, int device);
int device_of(const struct stream *stream);
void *made_context_of(const struct stream *stream);
/* During a capture, work is dropped: a graph would hold it. Each is in the global mode, and the end
 * is that of every capture. */
enum result begin_capture(void *handle, int device);
enum result end_capture(void);
enum result ask_capture(bool *captured, void *handle, int device);
/* For a wait or a poll. During a capture it fails and spoils that, unless the thread is relaxed. */
enum result need_leave_to_wait(void);
enum result exchange_capture_mode(int *mode);
bool is_captured(const struct stream *stream);
struct mark enqueue(struct stream *stream, struct op *op);
void await(struct mark mark);
enum result poll_mark(struct mark mark);
enum result sync_stream(void *handle, bool wait, int device);
enum result sync_device(int device);
void start_wanted_work(void);
bool is_in_use(const struct block *block);

/* ---- log.c ---- */

void log_queued(struct op *op, const struct stream *stream);
void log_write(const struct op *op, const struct block *block, size_t size);
/* For each access of a kernel's thread, and then once when the thread is done. */
void log_access(const struct block *block, const char *bytes, size_t size);
void log_changes(const struct op *op);
void start_log(void);
size_t end_log(struct standin_write *writes, size_t room);

/* ---- events.c ---- */

enum result create_event(void **handle, bool timed, bool shared, int device);
enum result destroy_event(void *handle);
enum result record_event(void *handle, void *stream_handle, int device);
enum result wait_event(void *stream_handle, void *handle, int device);
enum result sync_event(void *handle, bool wait);
enum result export_event(void *bytes, void *handle);
enum result open_event(void **handle, const void *bytes, int device);

/* ---- copies.c ---- */

struct side {
    char *address;
    size_t pitch;
};

enum copy_manner { ASYNCHRONOUS, SYNCHRONOUS };

/* `extent` is the bytes of a row, and the rows. */
enum result copy_rows(struct side to, struct side from, const size_t extent[2], void *stream_handle,
                      enum copy_manner manner, int device);
enum result copy_line(void *to, const void *from, size_t size, void *stream_handle,
                      enum copy_manner manner, int device);
/* For the calls that are told where an address lies. */
enum result expect_place(const void *address, bool on_device);
enum result fill_bytes(void *address, int value, size_t size, void *stream_handle, int device);
enum result prefetch(const void *address, size_t size, void *stream_handle, int device);

/* ---- launches.c ---- */

struct kernel_arguments;
struct kernel_thread;

struct kernel {
    const char *name;
    void (*run)(struct kernel_arguments arguments, const struct kernel_thread *thread);
};

/* From kernels.c. Ends with a NULL name. */
extern const struct kernel kernels[];

/* Where the running kernel's accesses are counted. */
extern struct standin_accesses *kernel_accesses;

struct launch_shape {
    unsigned grid[3], group[3], shared_bytes;
};

/* `entry` is what stands before a kernel's name in `text`. With no text, the module has them all.
 */
enum result load_module(void **handle, const char *text, const char *entry, int device);
enum result unload_module(void *handle);
enum result find_kernel(void **function, void *handle, const char *name);
/* The parameter comes in one of the vendors' two ways. */
enum result launch_kernel(void *function, struct launch_shape shape, void **parameters,
                          void **extra, void *stream_handle, int device);
enum result launch_on_host(void (*function)(void *), void *argument, void *stream_handle,
                           int device);

#endif
