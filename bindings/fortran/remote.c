/* A remote side is a section of the caller's own array, and reaches the peer as offsets. Those name
 * the same elements on the peer only as far as the two arrays have the same leading extents. */
#include "fortran/binding.h"

/* For a region that does not have the argument's shape: whether the sizes suggest that `stride`
 * goes from column to column here, and that the peer's columns have another length. */
static bool may_differ(const rdma_remote_t *remote, const CFI_cdesc_t *argument, size_t stride)
{
    if (remote->size % stride != 0)
        return false;
    const size_t columns = remote->size / stride;
    const bool as_many_columns = columns > 1 && remote->peer_size % columns == 0 &&
                                 remote->peer_size / columns % argument->elem_len == 0;
    return as_many_columns || (argument->rank > 1 && remote->peer_size % stride != 0);
}

static rdma_status_t check_sizes(int pid, const char *role, const CFI_cdesc_t *argument,
                                 const rdma_remote_t *remote, size_t end)
{
    for (int d = 0; d < argument->rank; d++) {
        const size_t stride = stride_length(argument->dim[d].sm);
        if (stride > argument->elem_len && stride < end && may_differ(remote, argument, stride))
            return REFUSE(RDMA_ERR_RANGE,
                          "%s steps by %zu bytes through a region of %zu, and pid %d's has %zu, so "
                          "its leading extents may differ; give rdma_register_global the array in "
                          "this shape, or use a strided call",
                          role, stride, remote->size, pid, remote->peer_size);
    }
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_f_check_remote(rdma_t *ctx, int pid, const CFI_cdesc_t *argument, bool is_src,
                                   const struct copy_sides *sides)
{
    const char *role = is_src ? "src" : "dst";
    rdma_remote_t remote;
    if (is_address(argument) || (sides && sides->size == 0) ||
        rdma_find_remote(ctx, argument->base_addr, pid, &remote) != RDMA_SUCCESS ||
        LIKELY(remote.alike == SIZE_MAX && remote.size == remote.peer_size))
        return RDMA_SUCCESS;

    /* A scalar says only where to start. */
    struct reach reach = {.above = 1};
    const bool is_section = sides && argument->rank > 0;
    if (is_section)
        measure_side(sides, is_src, &reach);
    const size_t end = remote.offset + reach.above;
    if (end > remote.alike)
        return REFUSE(RDMA_ERR_RANGE,
                      "pid %d's array has other leading extents, so only its first %zu bytes lie "
                      "as the caller's do, and %s goes beyond them; use a slot and an offset, or a "
                      "strided call",
                      pid, remote.alike, role);
    /* In a registered array of rank 1, a section of rank 1 is one of that array. */
    if (is_section && remote.size != remote.peer_size && remote.rank < 2 &&
        argument->rank > remote.rank && argument->elem_len > 0)
        return check_sizes(pid, role, argument, &remote, end);
    return RDMA_SUCCESS;
}
