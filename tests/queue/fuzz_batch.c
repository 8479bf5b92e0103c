/* Any bytes as a peer's batch: scheduling and applying them stays inside the regions, each of which
 * is an allocation of its own for AddressSanitizer to guard. */
#include "context/context.h"
#include "superstep/schedule.h"

#include "support/fuzz.h"
#include "support/thread_mpi.h"

enum { SCHEDULED = 1, ON_A_SOUND_BATCH = 2, CUT = 4, CUT_SHIFT = 3 };

static const size_t sizes[] = {5000, 100, 1, 0};

enum { RECORDS = 24 };

static rdma_status_t queue_record(rdma_t *ctx, char *const *regions, unsigned which)
{
    static char local[5000];
    const rdma_dim_t dims[] = {{3, 8, 10}, {2, 24, -40}};
    rdma_indices_t list = {.count = 3, .indices = (const int64_t[]){11, 0, 5}};
    char *const small = regions[1];
    require(!rdma_find(ctx, small, &list.slot, NULL));
    switch (which) {
    case 0:
        return rdma_put(ctx, local, 0, small, 9);
    case 1:
        return rdma_get(ctx, 0, small, local, 100);
    case 2:
        return rdma_send(ctx, local, 0, 5);
    case 3:
        return rdma_send_tagged(ctx, local, 0, 12, -7);
    case 4:
        return rdma_put_strided(ctx, local, 0, small + 50, 4, 2, dims);
    case 5:
        return rdma_accumulate(ctx, local, 0, small + 84, 2, RDMA_TYPE_DOUBLE, RDMA_OP_SUM);
    case 6:
        return rdma_get(ctx, 0, regions[2], local, 1);
    case 7:
        return rdma_get_strided(ctx, 0, regions[0], local + 100, 4, 2, dims);
    case 8:
        return rdma_put(ctx, local, 0, regions[0], 5000);
    case 9:
        return rdma_get(ctx, 0, regions[0], local, 3000);
    case 10:
        return rdma_send(ctx, local, 0, 3000);
    case 11:
        return rdma_accumulate(ctx, local, 0, regions[0], 625, RDMA_TYPE_INT64, RDMA_OP_MAX);
    case 12:
        return rdma_accumulate_strided(ctx, local, 0, small + 50, 2, 2, dims, RDMA_TYPE_INT16,
                                       RDMA_OP_MIN);
    case 13:
        return rdma_fetch_op(ctx, local, 0, small + 92, local, RDMA_TYPE_INT64, RDMA_OP_SUM);
    case 14:
        return rdma_compare_swap(ctx, local, local, 0, small + 87, local, 13);
    case 15:
        return rdma_put_indexed(ctx, local, &list, 7);
    case 16:
        return rdma_get_indexed(ctx, &list, local, 8);
    case 17:
        return rdma_accumulate_indexed(ctx, local, 1, &list, RDMA_TYPE_DOUBLE, RDMA_OP_SUM);
    case 18:
        return rdma_fetch_op_indexed(ctx, local, 3, &list, local, RDMA_TYPE_INT32, RDMA_OP_COPY);
    case 19:
        return rdma_fetch_op(ctx, local, 0, regions[2], NULL, RDMA_TYPE_BYTE, RDMA_OP_XOR);
    case 20:
        ctx->queue.packed = PACKED_MAX; /* so that it is a rendezvous */
        return rdma_put_strided(ctx, local, 0, regions[0], 8, 1, &(rdma_dim_t){300, 8, 16});
    case 21:
        ctx->queue.packed = PACKED_MAX;
        return rdma_get_strided(ctx, 0, regions[0], local, 8, 1, &(rdma_dim_t){300, 16, 8});
    case 22: /* a tally */
        list.count = 64;
        list.indices = (const int64_t[64]){11, 0, 5, 11};
        return rdma_accumulate_indexed(ctx, local, 1, &list, RDMA_TYPE_INT64, RDMA_OP_SUM);
    default:
        return rdma_send_tagged(ctx, local, 0, 200, 9);
    }
}

/* A sound batch has a record of each kind, so that damage reaches all of them at once. Short inputs
 * damage only its start, so the second byte chooses the record that comes first. */
static struct eager_message make_batch(rdma_t *ctx, char *const *regions, const uint8_t *data,
                                       size_t size)
{
    const unsigned mode = *data++, first = *data++;
    struct eager_message batch = {.length = size -= 2};
    const struct buffer *sound = &ctx->queue.to[0].batch;
    if (mode & ON_A_SOUND_BATCH) {
        for (unsigned i = 0; i < RECORDS; i++)
            require(!queue_record(ctx, regions, (first + i) % RECORDS));
        batch.length = sound->used - (mode & CUT ? (mode >> CUT_SHIFT) * WORD % sound->used : 0);
    }
    batch.bytes = calloc(1, batch.length);
    if (mode & ON_A_SOUND_BATCH)
        memcpy(batch.bytes, sound->bytes, batch.length);
    for (size_t i = 0; i < min_size(size, batch.length); i++)
        batch.bytes[i] = (char)(batch.bytes[i] ^ data[i]);
    rdmai_queue_clear(&ctx->queue, true);
    return batch;
}

static void touch_end(const struct rendezvous *rndv, int value)
{
    const struct layout whole = {.block = rndv->size};
    const struct layout *layout = rndv->layouts ? &rndv->layouts->own : &whole;
    EACH_BLOCK (layout, walk)
        memset(rndv->bytes + walk.offset, value, layout->block);
}

/* Touches what a transport would. */
static void touch_rndvs(const rdma_t *ctx)
{
    const struct rndv_set rndvs = rndvs_of(&ctx->schedule->lists);
    for (size_t i = 0; i < rndvs.nsends; i++)
        touch_end(&rndvs.sends[i], 1);
    for (size_t i = 0; i < rndvs.nreceives; i++)
        touch_end(&rndvs.receives[i], 2);
}

static rdma_status_t receive(rdma_t *ctx, struct eager_message batch, bool scheduled)
{
    struct round *batches = round_start(&ctx->net, PHASE_FIRST);
    struct round *answers = scheduled ? round_start(&ctx->net, PHASE_ANSWER) : NULL;
    batches->in.items[batches->in.count++] = batch;
    if (scheduled) {
        TRY(rdmai_schedule(ctx, batches, answers));
        touch_rndvs(ctx);
    }
    rdma_status_t dropped = RDMA_SUCCESS;
    TRY(rdmai_apply(ctx, batches, answers, &dropped));

    const rdma_message_t *messages = NULL;
    size_t count = 0;
    TRY(rdma_inbox(ctx, &messages, &count));
    for (size_t i = 0; i < count; i++)
        memset((void *)messages[i].data, 3, messages[i].size);
    return RDMA_SUCCESS;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct team team;
    char *regions[COUNT_OF(sizes)];
    rdma_t *ctx = NULL;
    rdma_slot_t released = 0;
    if (size < 2)
        return 0;
    if (team.size == 0) {
        team_open(&team, 1);
        team_join(&team, 0);
    }
    require(!rdma_init(MPI_COMM_WORLD, &ctx) && !rdma_stats_start(ctx));
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        regions[i] = sizes[i] ? calloc(1, sizes[i]) : NULL;
        require(!rdma_register_global(ctx, regions[i], sizes[i], NULL));
    }
    require(!rdma_register_global(ctx, regions[0], 8, &released) &&
            !rdma_deregister(ctx, released));

    /* The second time, messages use the allowance that the first has left. */
    const struct eager_message batch = make_batch(ctx, regions, data, size);
    rdma_status_t status = receive(ctx, batch, *data & SCHEDULED);
    if (!status)
        status = receive(ctx, batch, false);
    require(!status || status == RDMA_ERR_NO_MEMORY || strstr(ctx->job.cause, "damaged"));

    require(!rdma_finalize(ctx));
    free(batch.bytes);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        free(regions[i]);
    return 0;
}
