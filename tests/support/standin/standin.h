/* What a test can ask of the stand-in driver. Find `standin_control` in it with dlsym.
 *
 * The stand-in ends the process when a rule is broken. It reads these variables once:
 *
 *   STANDIN_SCHEDULE  late (default): work starts when somebody waits for it, the newest first.
 *                     early: it starts at once, and copies of pageable memory block.
 *                     seeded: a mixture, drawn from STANDIN_SEED and the rank.
 *   STANDIN_DEVICES   How many there are: 0 to 8, by default 2. Each rank sees another order.
 *   STANDIN_IPC       0: nothing can be exported.
 *   STANDIN_PEERS     0: no device can reach another's memory.
 *   STANDIN_HIP_MAJOR The version that HIP answers as, by default that of its headers.
 *   STANDIN_XNACK     1: AMD's GPU faults pages in, so HIP takes all host memory for its arena's.
 *   STANDIN_FAIL      A kind of call, such as "module", that always fails.
 *   STANDIN_LENIENT   1: a misuse that a real driver refuses gets that driver's error code.
 *   STANDIN_LEAKS     0: what is still held at exit is no failure. */
#ifndef TESTS_STANDIN_H
#define TESTS_STANDIN_H

#include <stdbool.h>
#include <stddef.h>

enum standin_call {
    STANDIN_OTHER,
    STANDIN_INIT,
    STANDIN_ALLOC, /* device, managed and pinned memory */
    STANDIN_COPY,  /* and fills */
    STANDIN_LAUNCH,
    STANDIN_SYNC, /* waits and queries on the host */
    STANDIN_EXPORT,
    STANDIN_OPEN,
    STANDIN_MODULE,
    STANDIN_CREATE,  /* streams and events */
    STANDIN_ORDER,   /* records, and waits on a stream */
    STANDIN_RELEASE, /* frees, closes and destructions */
    STANDIN_QUERY,   /* what an address is */
    STANDIN_CALLS
};

enum standin_object {
    STANDIN_MEMORY,
    STANDIN_PINNED,
    STANDIN_MAPPING,
    STANDIN_STREAM,
    STANDIN_EVENT,
    STANDIN_CODE,
    STANDIN_RETAINED, /* references to primary contexts */
    STANDIN_PUSHED,   /* contexts pushed and not popped */
    STANDIN_OBJECTS
};

struct standin_traffic {
    long copies;
    size_t bytes;
};

/* The kernels' accesses to the bytes that they move, by their size. Tables are not counted. */
struct standin_accesses {
    long loads[16 + 1], stores[16 + 1];
};

/* They count for all threads, but not what was done as the application. */
struct standin_counters {
    long live[STANDIN_OBJECTS]; /* first, where the tests in Python look for it */
    long calls[STANDIN_CALLS];
    long all_calls;     /* of any kind */
    long context_calls; /* those that get or change the thread's context or device */
    long missed_polls;  /* those that found an event or a stream not ready */
    long waits;         /* the host's: each synchronisation, and each poll that found it ready */
    long launches, fills, prefetches;
    struct standin_traffic to_device, to_host, on_device, on_host;
    struct standin_accesses accesses;
    long pageable_copies;
    long memory_opens, event_opens;
    long odd_exports; /* of allocations that are no multiple of 2 MiB */
    long device_syncs;
    long profiler_starts, profiler_stops;
};

/* Where some drivers differ. */
enum standin_quirk {
    STANDIN_DENIES_IPC = 1,   /* says of memory that it exports that it cannot */
    STANDIN_HIDES_CHUNKS = 2, /* fails cuMemGetAddressRange, or hipMemGetAccess as unsupported */
    STANDIN_KEEPS_ERRORS = 4, /* as HIP 7 does, whichever version it reports */
};

#define STANDIN_HOST (-1)

/* What one copy, fill or launch wrote in one allocation. */
struct standin_write {
    long order;             /* the same for the entries of one launch; later calls have more */
    long waits_before;      /* the count of waits when it was queued */
    const void *stream;     /* the vendor's handle, unless that is of a default stream */
    const void *allocation; /* its base in this process; NULL for pageable memory */
    int owner;              /* the world rank whose device memory it is, or STANDIN_HOST */
    bool by_kernel;
    size_t bytes;
};

struct standin_control {
    struct standin_counters (*count)(void);

    /* The nth call of this kind from now fails, once. 0 disarms. Says whether the failure that
     * was armed before has struck. */
    bool (*fail_nth)(enum standin_call kind, long nth);

    /* As after a kernel's illegal access: from now on every call that uses a device fails. */
    void (*fault)(void);

    /* While set, this thread's calls are not counted and meet no injected failure. Its frees wait
     * for the device, and are allowed while peers have the memory mapped. Gives the old value. */
    bool (*as_application)(bool on);

    void (*be_lenient)(bool on);

    /* Where the bytes of a device address lie, as a GPU-aware MPI would reach them. Any other
     * address comes back as it is. Waits for nothing. */
    void *(*bytes_of)(const void *address);

    /* Logs the work that the library queues between these calls, and that has run by the second.
     * That gives the entries in the order of queueing, and their number. A kernel's write is seen
     * only if it changes a byte. */
    void (*start_log)(void);
    size_t (*end_log)(struct standin_write *writes, size_t room);

    void (*set_quirks)(unsigned quirks);
};

#endif
