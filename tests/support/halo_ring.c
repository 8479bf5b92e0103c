#include "halo_ring.h"

static rdma_status_t create(enum ring_kind kind, rdma_halo_t **halo)
{
    const rdma_grid_t grid = {.ndims = 1, .procs = {nprocs}, .periodic = {1}};
    const rdma_field_t field = {.elem_size = RING_BLOCK, .interior = {1}, .lo = {1}};
    const rdma_face_t faces[] = {{.pid = right, .send_size = RING_BLOCK},
                                 {.pid = left, .receive_size = RING_BLOCK}};
    if (kind == RING_GRID)
        return rdma_halo_create(ctx, &grid, 1, &field, RDMA_HALO_BOX, halo);
    if (kind == RING_INDEX)
        return rdma_halo_create_index(ctx, 1, 1, (int64_t[]){me, left}, RDMA_TYPE_BYTE, RING_BLOCK,
                                      0, halo);
    return kind == RING_FACES ? rdma_halo_create_faces(ctx, 2, faces, RDMA_HALO_DEVICE, halo)
                              : rdma_halo_create_line(ctx, left, right, RING_BLOCK, 0, halo);
}

struct ring ring_open(enum ring_kind kind, enum app_memory memory, bool with_stream)
{
    struct ring ring = {.kind = kind,
                        .stream = with_stream ? app_stream_open() : NULL,
                        .array = app_alloc(memory, 3 * RING_BLOCK)};
    OK(create(kind, &ring.halo));
    OK(rdma_halo_set_stream(ring.halo, ring.stream));
    return ring;
}

void ring_close(struct ring *ring, enum app_memory memory)
{
    OK(rdma_halo_destroy(ring->halo));
    app_free(memory, ring->array);
    if (ring->stream)
        app_stream_close(ring->stream);
}

/* A grid has its ghost first, and an index plan last. */
char *ring_block(const struct ring *ring, bool sent)
{
    void *buffer = NULL;
    if (ring->kind != RING_FACES)
        return ring->array + (sent == (ring->kind == RING_GRID) ? RING_BLOCK : 0);
    OK(sent ? rdma_halo_send_buffer(ring->halo, 0, &buffer)
            : rdma_halo_receive_buffer(ring->halo, 1, &buffer));
    return buffer;
}

static uint64_t key_of(int pid, uint64_t step)
{
    return step * (uint64_t)nprocs + (uint64_t)pid;
}

void ring_write(struct ring *ring)
{
    char block[RING_BLOCK];
    fill(block, sizeof block, key_of(me, ++ring->step), 0);
    app_write_slowly(ring->stream, ring_block(ring, true), block, sizeof block);
}

rdma_status_t ring_begin(struct ring *ring)
{
    if (ring->kind == RING_LINE)
        return RDMA_SUCCESS;
    return rdma_halo_begin(ring->halo, ring->kind == RING_FACES ? NULL : (void *[]){ring->array});
}

rdma_status_t ring_end(struct ring *ring)
{
    if (ring->kind != RING_LINE)
        return rdma_halo_end(ring->halo);
    const void *sent[] = {ring_block(ring, true)};
    return rdma_halo_swap(ring->halo, 1, RING_BLOCK, sent, sent,
                          (void *[]){ring_block(ring, false)},
                          (void *[]){ring->array + 2 * RING_BLOCK});
}

struct app_reading *ring_read(const struct ring *ring)
{
    return app_read_slowly(ring->stream, ring_block(ring, false), RING_BLOCK);
}

void ring_check(struct app_reading *reading, uint64_t step)
{
    char block[RING_BLOCK];
    app_finish_reading(reading, block);
    EXPECT(is_filled(block, sizeof block, key_of(left, step), 0), "step %d is wrong", (int)step);
}

void ring_step(struct ring *ring)
{
    ring_write(ring);
    OK(ring_begin(ring));
    OK(ring_end(ring));
    ring_check(ring_read(ring), ring->step);
}

static bool is_direct(int pid)
{
    return pid == me || (app_expects_ipc() && strcmp(rdma_transport_name(ctx, pid), "shm") == 0);
}

bool ring_is_direct(void)
{
    return is_direct(left) && is_direct(right);
}

static const char *const route_settings[ROUTES][2] = {[ROUTE_IPC] = {"auto", "on"},
                                                      [ROUTE_BOUNCED] = {"auto", "off"},
                                                      [ROUTE_WINDOW] = {"rma", "on"},
                                                      [ROUTE_MESSAGES] = {"msg", "on"},
                                                      [ROUTE_GPU_AWARE] = {"msg", "on"}};

bool open_context_by(enum ring_route route)
{
    if (route == ROUTE_GPU_AWARE) {
        if (!standin() || app_backend() != RDMA_BACKEND_CUDA)
            return false;
        spied.reach = standin()->bytes_of;
        claimed_support = 1;
    }
    setenv("RDMA_TRANSPORT", route_settings[route][0], 1);
    setenv("RDMA_DEVICE_IPC", route_settings[route][1], 1);
    setenv("RDMA_DEVICE_MPI", route == ROUTE_GPU_AWARE ? "on" : "off", 1);
    open_context();
    return true;
}

void close_routed_context(void)
{
    close_context();
    spied.reach = NULL;
    claimed_support = -1;
    unsetenv("RDMA_TRANSPORT");
    unsetenv("RDMA_DEVICE_IPC");
    unsetenv("RDMA_DEVICE_MPI");
}
