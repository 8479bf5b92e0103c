/* Names of regions. */
#include "registration/register.h"

#include <stdlib.h>

static rdma_status_t set_name(rdma_t *ctx, rdma_slot_t slot, const char *name)
{
    struct region *region = NULL;
    TRY(rdmai_find_slot(ctx, slot, &region));
    size_t length = 0;
    TRY(measure_name(&ctx->job, name, &length));
    char *copy = length > 0 ? malloc(length + 1) : NULL;
    if (length > 0 && !copy)
        return FAIL(&ctx->job, RDMA_ERR_NO_MEMORY, "no memory for a name");
    free(region->name);
    region->name = copy ? memcpy(copy, name, length + 1) : NULL;
    rdmai_emit_region(ctx, region, true);
    DIAG(ctx, rdmai_diag_mark(ctx->diag, "rdma_set_region_name", rdmai_label(region).text, false));
    return RDMA_SUCCESS;
}

rdma_status_t rdma_set_region_name(rdma_t *ctx, rdma_slot_t slot, const char *name)
{
    return PUBLIC_CALL(ctx, set_name(ctx, slot, name));
}
