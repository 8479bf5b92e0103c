#include "vendor.h"

#include <sys/mman.h>

#define DELAY_MS 0.5
#define BUFFERS_MAX 4096
#define VIRTUAL_MAX 256
#define GATES_MAX 64
#define GATE_SECONDS 20

/* Makes one call of the vendor's, unseen by the stand-in's counters. */
#define VENDOR(call)                                                                               \
    do {                                                                                           \
        const struct vendor *vendor = app_vendor();                                                \
        as_application(true);                                                                      \
        const int code = vendor->call;                                                             \
        as_application(false);                                                                     \
        EXPECT(code == 0, "%s: the vendor's error %d", #call, code);                               \
    } while (0)

/* The pinned host buffer of a slow copy. It is reused, because freeing pinned memory waits for the
 * device, and would hide it if the library failed to wait. */
struct app_reading {
    char *bytes;
    size_t room, size;
    bool busy, is_reading;
    void *stream;
};

static struct app_reading buffers[BUFFERS_MAX];
static size_t buffer_count;
static void *copying_stream, *own_stream;
static rdma_stream_t *own_adopted;

bool app_has(enum app_memory kind)
{
    return kind == APP_DEVICE || app_backend() != RDMA_BACKEND_OPENCL;
}

char *app_reserve(size_t chunks)
{
    void *address = NULL;
    VENDOR(rules->reserve(&address, chunks * APP_CHUNK));
    return address;
}

void app_unreserve(char *address, size_t chunks)
{
    VENDOR(rules->unreserve(address, chunks * APP_CHUNK));
}

void app_map(char *address)
{
    VENDOR(rules->map(address));
}

void app_unmap(char *address)
{
    VENDOR(rules->unmap(address));
}

/* Each reservation ends with a chunk that is not mapped. */
static struct virtual_array {
    char *address, *start;
    size_t chunks;
} virtual_arrays[VIRTUAL_MAX];

static struct virtual_array *find_virtual(const void *address)
{
    struct virtual_array *array = virtual_arrays;
    while (array->address != address)
        EXPECT(++array < virtual_arrays + VIRTUAL_MAX, "no such array, or too many");
    return array;
}

static void *alloc_virtual(size_t size)
{
    struct virtual_array *array = find_virtual(NULL);
    const size_t half = round_up((size + 1) / 2, 64);
    array->chunks = 2 * round_up(half, APP_CHUNK) / APP_CHUNK;
    array->start = app_reserve(array->chunks + 1);
    for (size_t i = 0; i < array->chunks; i++)
        app_map(array->start + i * APP_CHUNK);
    return array->address = array->start + array->chunks / 2 * APP_CHUNK - half;
}

static void free_virtual(struct virtual_array *array)
{
    for (size_t i = 0; i < array->chunks; i++)
        app_unmap(array->start + i * APP_CHUNK);
    app_unreserve(array->start, array->chunks + 1);
    array->address = NULL;
}

void *app_alloc(enum app_memory kind, size_t size)
{
    if (kind == APP_VIRTUAL)
        return alloc_virtual(size);
    void *address = NULL;
    VENDOR(alloc(kind, size, &address));
    return address;
}

void app_free(enum app_memory kind, void *address)
{
    if (kind == APP_VIRTUAL)
        free_virtual(find_virtual(address));
    else
        VENDOR(free(kind, address));
}

static void drain(void *stream)
{
    VENDOR(synchronize(stream));
    for (struct app_reading *buffer = buffers; buffer < buffers + buffer_count; buffer++) {
        if (buffer->stream == stream && !buffer->is_reading)
            buffer->busy = false;
    }
}

void app_copy(void *dst, const void *src, size_t size)
{
    if (size == 0)
        return;
    if (!copying_stream)
        VENDOR(create_stream(&copying_stream));
    VENDOR(copy(copying_stream, dst, src, size));
    VENDOR(synchronize(copying_stream));
}

/* OpenCL cannot wait for a device, so there the library must know of the application's stream. */
static void *native_of(rdma_stream_t *stream)
{
    void *native = NULL;
    if (stream) {
        OK(app_vendor()->native(stream, &native));
        return native;
    }
    if (!own_stream) {
        VENDOR(create_stream(&own_stream));
        if (app_backend() == RDMA_BACKEND_OPENCL)
            OK(app_vendor()->adopt(own_stream, &own_adopted));
    }
    return own_stream;
}

rdma_stream_t *app_stream_open(void)
{
    void *native = NULL;
    rdma_stream_t *stream = NULL;
    VENDOR(create_stream(&native));
    OK(app_vendor()->adopt(native, &stream));
    return stream;
}

void app_stream_close(rdma_stream_t *stream)
{
    void *native = native_of(stream);
    OK(rdma_stream_destroy(stream));
    drain(native);
    VENDOR(destroy_stream(native));
}

static void dawdle(const struct callback *self)
{
    (void)self;
    pause_ms(DELAY_MS);
}

void app_delay(rdma_stream_t *stream)
{
    static const struct callback callback = {dawdle};
    /* Under the late schedule, all work is as slow as it can be. */
    if (standin() && strcmp(getenv("STANDIN_SCHEDULE") ?: "late", "late") == 0)
        return;
    void *native = native_of(stream);
    VENDOR(call_back(native, &callback));
}

struct app_gate {
    struct callback callback;
    _Atomic bool open, gave_up, in_use;
};

static void await_opening(const struct callback *self)
{
    struct app_gate *gate = (struct app_gate *)self;
    for (const double start = real_seconds(); !gate->open && !gate->gave_up; pause_ms(0.2))
        gate->gave_up = real_seconds() - start > GATE_SECONDS;
    gate->in_use = false;
}

struct app_gate *app_shut_gate(rdma_stream_t *stream)
{
    static struct app_gate gates[GATES_MAX];
    static size_t next;
    struct app_gate *gate = &gates[next++ % GATES_MAX];
    EXPECT(!gate->in_use, "too many gates: wait for their streams now and then");
    *gate = (struct app_gate){{await_opening}, .in_use = true};
    void *native = native_of(stream);
    VENDOR(call_back(native, &gate->callback));
    return gate;
}

void app_open_gate(struct app_gate *gate)
{
    gate->open = true;
    EXPECT(!gate->gave_up, "something waited %d s for work behind a shut gate", GATE_SECONDS);
}

static struct app_reading *take_buffer(void *stream, size_t size)
{
    size_t room = 4 * KIB;
    while (room < size)
        room *= 2;
    struct app_reading *buffer = buffers;
    while (buffer < buffers + buffer_count && (buffer->busy || buffer->room != room))
        buffer++;
    if (buffer == buffers + buffer_count) {
        EXPECT(buffer_count++ < BUFFERS_MAX, "too much slow work: finish a reading now and then");
        buffer->bytes = app_has(APP_PINNED) ? app_alloc(APP_PINNED, room)
                                            : mmap(NULL, room, PROT_READ | PROT_WRITE,
                                                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        EXPECT(buffer->bytes != MAP_FAILED, "no memory for %zu bytes", room);
    }
    *buffer = (struct app_reading){buffer->bytes, room, size, .busy = true, .stream = stream};
    return buffer;
}

void app_write_slowly(rdma_stream_t *stream, void *dst, const void *src, size_t size)
{
    if (size == 0)
        return;
    const struct app_reading *buffer = take_buffer(native_of(stream), size);
    memcpy(buffer->bytes, src, size);
    app_delay(stream);
    VENDOR(copy(buffer->stream, dst, buffer->bytes, size));
}

struct app_reading *app_read_slowly(rdma_stream_t *stream, const void *src, size_t size)
{
    struct app_reading *buffer = take_buffer(native_of(stream), size);
    buffer->is_reading = true;
    app_delay(stream);
    if (size > 0)
        VENDOR(copy(buffer->stream, buffer->bytes, src, size));
    return buffer;
}

void app_finish_reading(struct app_reading *reading, void *dst)
{
    reading->is_reading = false;
    drain(reading->stream);
    if (reading->size > 0)
        memcpy(dst, reading->bytes, reading->size);
}

void app_finish(void)
{
    OK(own_adopted ? rdma_stream_destroy(own_adopted) : RDMA_SUCCESS);
    if (own_stream)
        VENDOR(destroy_stream(own_stream));
    if (copying_stream)
        VENDOR(destroy_stream(copying_stream));
    own_adopted = own_stream = copying_stream = NULL;
    if (buffer_count > 0 && !app_has(APP_PINNED))
        OK(rdma_device_synchronize());
    for (; buffer_count > 0; buffer_count--) {
        const struct app_reading *buffer = &buffers[buffer_count - 1];
        if (app_has(APP_PINNED))
            app_free(APP_PINNED, buffer->bytes);
        else
            munmap(buffer->bytes, buffer->room);
    }
}
