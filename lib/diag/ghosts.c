#include "diag/ghosts.h"

#include "diag/diag.h"

bool rdmai_checks(const rdma_t *ctx)
{
    return ctx->diag && ctx->diag->checks;
}

void rdmai_ghosts_watch(rdma_t *ctx, struct snapshots *ghosts, int field, const char *array,
                        size_t offset, const struct layout *layout)
{
    struct snapshot *snapshot = rdmai_snapshot_add(ghosts, array + offset, layout, (size_t)field);
    if (snapshot)
        snapshot->array = array;
    if (!snapshot || !rdmai_snapshot_copy(ghosts, snapshot))
        rdmai_check_report_too_much(ctx->diag);
}

void rdmai_ghosts_compare(rdma_t *ctx, struct snapshots *ghosts)
{
    for (size_t i = 0; i < snapshot_count(ghosts); i++) {
        const struct snapshot *snapshot = snapshot_at(ghosts, i);
        const char *change = rdmai_snapshot_change(ghosts, snapshot);
        if (!change)
            continue;
        rdmai_check_report(ctx->diag, FOUND_GHOST,
                           "a ghost of field %zu was written at offset %td of its array (%s) "
                           "between rdma_halo_begin and rdma_halo_end",
                           snapshot->subject, change - snapshot->array,
                           rdmai_describe_address(ctx, change).text);
        break;
    }
    rdmai_snapshots_clear(ghosts);
}
