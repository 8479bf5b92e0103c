/* Queues an indexed transfer: one pass over the list, which makes a record for each pid in it.
 *
 * Entries are written past the ends of the batches, and become part of them only once the whole
 * list has been checked. So a refused call changes nothing. The time does not depend on the number
 * of processes, except when global indices first name a region of unequal sizes. A long sum of one
 * integer becomes a tally for each pid instead. */
#include "layout/partition.h"
#include "layout/reduce_kernel.h"
#include "queue/append.h"
#include "queue/tally.h"

#include <inttypes.h>
#include <stdlib.h>

/* The record under way for one pid. All zeros is a lane that is not open, and takes no entry. */
struct lane {
    char *at;          /* where the next entry goes */
    char *limit;       /* an entry fits if it starts before this */
    uint64_t first;    /* the index that the pid's first element has in the list */
    uint64_t elements; /* in its region */
};

/* How an entry's pid is found. */
enum naming { BY_PIDS, BY_DIVISION, BY_SEARCH };

struct pass {
    struct queue *queue;
    const struct transfer *transfer;
    const rdma_indices_t *list;
    enum naming naming;
    struct index_detail detail;
    size_t stride; /* of the entries */
    size_t before; /* the bytes of a record before its entries */
    size_t nopen;
    const struct partitioner *vector;
    size_t done; /* the entries that `partition` has taken */

    uint64_t total;         /* of global indices */
    const uint64_t *firsts; /* BY_SEARCH: for each pid */
    uint64_t each;          /* BY_DIVISION: the elements of every pid */

    /* Where the replies' pids are noted, if there are any replies. */
    struct indexed_reply reply;
    char *pids;
};

/* No index reaches this, so sums of elements may stop here. */
#define INDEX_LIMIT ((uint64_t)1 << 63)

static int nprocs_of(const struct pass *pass)
{
    return pass->queue->job->nprocs;
}

static rdma_status_t no_memory(const struct pass *pass)
{
    return FAIL(pass->queue->job, RDMA_ERR_NO_MEMORY, "no memory to queue a list of %zu elements",
                pass->list->count);
}

/* The last pid whose first index is at most `index`. */
static ALWAYS_INLINE size_t search_pid(const uint64_t *firsts, size_t nprocs, uint64_t index)
{
    size_t pid = 0;
    for (size_t count = nprocs; count > 1; count -= count / 2)
        pid += firsts[pid + count / 2] <= index ? count / 2 : 0;
    return pid;
}

static COLD rdma_status_t explain_index(const struct pass *pass, size_t i, uint64_t elements)
{
    struct job *job = pass->queue->job;
    const struct region *region = pass->transfer->region;
    const int64_t index = pass->list->indices[i];
    const int pid = pass->list->pids ? pass->list->pids[i] : -1;
    if (index < 0)
        return FAIL(job, RDMA_ERR_RANGE, "indices[%zu] is negative: %" PRId64, i, index);
    if (pid >= 0 && is_released_by(region, pid))
        return FAIL(job, RDMA_ERR_UNREGISTERED,
                    "pids[%zu] is %d, which has released its region of %s", i, pid,
                    rdmai_label(region).text);
    if (pid >= 0)
        rdmai_set_cause(job, "pid %d's region has", pid);
    else
        rdmai_set_cause(job, "the regions of all pids have");
    return FAIL(job, RDMA_ERR_RANGE,
                "indices[%zu] is %" PRId64 ", but %s %" PRIu64
                " elements of %zu bytes (%s); both the position and the index count from 0",
                i, index, job->cause, elements, pass->transfer->size, rdmai_label(region).text);
}

/* The lane of `pid`, without any room. */
static struct lane range_of(const struct pass *pass, int pid)
{
    const size_t elements = region_size_on(pass->transfer->region, pid) / pass->transfer->size;
    return (struct lane){.first = pass->naming == BY_PIDS       ? 0
                                  : pass->naming == BY_DIVISION ? pass->each * (uint64_t)pid
                                                                : pass->firsts[pid],
                         .elements = elements};
}

/* Finds entry i's pid, or says why it has none. */
static rdma_status_t locate(const struct pass *pass, size_t i, int *pid)
{
    const uint64_t index = (uint64_t)pass->list->indices[i];
    const size_t nprocs = (size_t)nprocs_of(pass);
    if (pass->naming == BY_PIDS) {
        *pid = pass->list->pids[i];
        if ((size_t)*pid >= nprocs)
            return FAIL(pass->queue->job, RDMA_ERR_PID,
                        "pids[%zu] is %d, but pids run from 0 to %zu", i, *pid, nprocs - 1);
        const size_t elements = range_of(pass, *pid).elements;
        return index < elements ? RDMA_SUCCESS : explain_index(pass, i, elements);
    }
    if (index >= pass->total)
        return explain_index(pass, i, pass->total);
    *pid = (int)(pass->naming == BY_DIVISION ? index / pass->each
                                             : search_pid(pass->firsts, nprocs, index));
    return RDMA_SUCCESS;
}

/* Opens a lane if need be, and makes room in it for so many more entries. */
static bool make_room(struct pass *pass, int pid, size_t entries)
{
    struct indexing *indexing = &pass->queue->indexing;
    struct lane *lane = &indexing->lanes[pid];
    struct buffer *batch = &outgoing_to(pass->queue, pid)->batch;
    const size_t written =
        lane->at ? (size_t)(lane->at - batch->bytes) - batch->used : pass->before;
    const size_t slack = pass->stride + 3 * WORD; /* for an entry, the padding and a spare word */
    if (!buffer_reserve(batch, written + entries * pass->stride + slack))
        return false;
    if (!lane->at) {
        indexing->open[pass->nopen++] = pid;
        *lane = range_of(pass, pid);
    }
    lane->at = batch->bytes + batch->used + written;
    lane->limit = batch->bytes + batch->capacity - slack;
    return true;
}

static NEVER_INLINE rdma_status_t prepare_lane(struct pass *pass, size_t i, int *pid)
{
    TRY(locate(pass, i, pid));
    return make_room(pass, *pid, 1) ? RDMA_SUCCESS : no_memory(pass);
}

static ALWAYS_INLINE void add_with_values(struct lane *lane, const uint32_t *offsets,
                                          const uint32_t *positions, size_t count,
                                          const char *values, size_t size)
{
    char *at = lane->at;
    for (size_t i = 0; i < count; i++, at += sizeof *offsets + size) {
        memcpy(at, &offsets[i], sizeof *offsets);
        copy_bytes(at + sizeof *offsets, values + positions[i] * size, size);
    }
}

/* Adds one pid's entries of the block that starts at entry i, and gives how many they are. */
static size_t add_selected(const struct pass *pass, const struct index_block *block, size_t i,
                           int pid)
{
    struct lane *lane = &pass->queue->indexing.lanes[pid];
    const size_t size = pass->stride - sizeof(uint32_t);
    uint32_t offsets[PARTITION_BLOCK + PARTITION_SPILL], positions[COUNT_OF(offsets)];
    const size_t count = pass->vector->select(
        block, &(struct selection){pid, (uint32_t)lane->first, (uint32_t)lane->elements,
                                   (uint32_t)pass->detail.elem_size,
                                   size ? (char *)offsets : lane->at, size ? positions : NULL});
    const char *values = pass->transfer->local.bytes + i * size;
    if (size == WORD)
        add_with_values(lane, offsets, positions, count, values, WORD);
    else if (size > 0)
        add_with_values(lane, offsets, positions, count, values, size);
    lane->at += count * pass->stride;
    return count;
}

/* Takes the list's whole blocks with vector code, and leaves the rest from `pass->done` on. */
static rdma_status_t partition(struct pass *pass)
{
    const rdma_indices_t *list = pass->list;
    const size_t room = PARTITION_BLOCK + PARTITION_SPILL;
    struct index_block block;
    for (size_t i = 0; list->count - i >= PARTITION_BLOCK; pass->done = i += PARTITION_BLOCK) {
        if (!pass->vector->load(&block, list->indices + i))
            break;
        block.pids = list->pids ? list->pids + i : NULL;
        block.owners = pass->pids ? pass->pids + i : NULL;
        size_t taken = 0;
        for (int pid = 0; pid < nprocs_of(pass); pid++) {
            const struct lane *lane = &pass->queue->indexing.lanes[pid];
            if ((uintptr_t)lane->at + room * pass->stride > (uintptr_t)lane->limit &&
                !make_room(pass, pid, room))
                return no_memory(pass);
            taken += add_selected(pass, &block, i, pid);
        }
        if (taken < PARTITION_BLOCK) /* an entry is bad, and the scalar loop will say which */
            break;
    }
    return RDMA_SUCCESS;
}

/* `value_size` is 0 if the entries have no operands. A division is a multiplication that is nearly
 * always right; if it is not, the index is outside the lane, and prepare_lane finds the right one.
 */
static ALWAYS_INLINE rdma_status_t distribute(struct pass *pass, enum naming naming,
                                              size_t value_size, bool replies)
{
    __extension__ typedef unsigned __int128 wide_t;
    const rdma_indices_t list = *pass->list;
    struct lane *const lanes = pass->queue->indexing.lanes;
    const uint64_t *const firsts = pass->firsts;
    const uint64_t reciprocal = naming == BY_DIVISION ? UINT64_MAX / max_size(pass->each, 1) : 0;
    const size_t nprocs = (size_t)nprocs_of(pass), elem_size = pass->detail.elem_size;
    const size_t offset_size = pass->detail.offset_size, pid_size = pass->reply.pid_size;
    const char *const values = pass->transfer->local.bytes;
    char *const pids = pass->pids;
    for (size_t i = pass->done; i < list.count; i++) {
        const uint64_t index = (uint64_t)list.indices[i];
        size_t pid = naming == BY_PIDS       ? (size_t)list.pids[i]
                     : naming == BY_DIVISION ? (size_t)((wide_t)(index + 1) * reciprocal >> 64)
                                             : search_pid(firsts, nprocs, index);
        if (UNLIKELY(pid >= nprocs || index - lanes[pid].first >= lanes[pid].elements ||
                     lanes[pid].at >= lanes[pid].limit)) {
            int found = 0;
            TRY(prepare_lane(pass, i, &found));
            pid = (size_t)found;
        }
        char *at = lanes[pid].at;
        const uint64_t offset = (index - lanes[pid].first) * elem_size;
        lanes[pid].at = at + offset_size + value_size;
        store_word(at, offset);
        if (value_size > 0)
            copy_bytes(at + offset_size, values + i * value_size, value_size);
        if (replies)
            store_word(pids + i * pid_size, pid);
    }
    return RDMA_SUCCESS;
}

static ALWAYS_INLINE rdma_status_t distribute_by(struct pass *pass, enum naming naming)
{
    const size_t value_size = pass->stride - pass->detail.offset_size;
    if (value_size == 0)
        return pass->pids ? distribute(pass, naming, 0, true) : distribute(pass, naming, 0, false);
    if (value_size == WORD && !pass->pids)
        return distribute(pass, naming, WORD, false);
    return distribute(pass, naming, value_size, pass->pids != NULL);
}

static rdma_status_t add_entries(struct pass *pass)
{
    pass->vector = partitioner_for(nprocs_of(pass));
    if (pass->vector && pass->detail.offset_size == sizeof(uint32_t) && pass->total <= UINT32_MAX &&
        pass->detail.elem_size <= CACHE_LINE)
        TRY(partition(pass));
    return pass->naming == BY_PIDS       ? distribute_by(pass, BY_PIDS)
           : pass->naming == BY_DIVISION ? distribute_by(pass, BY_DIVISION)
                                         : distribute_by(pass, BY_SEARCH);
}

/* Adds up the elements of unequal regions, unless the last such list named the same. */
static bool list_firsts(struct pass *pass)
{
    struct indexing *indexing = &pass->queue->indexing;
    const struct region *region = pass->transfer->region;
    const size_t nprocs = (size_t)nprocs_of(pass), elem_size = pass->transfer->size;
    if (!buffer_reserve(&indexing->firsts, (nprocs + 1) * sizeof(uint64_t)))
        return false;
    uint64_t *firsts = BUFFER_ITEMS(&indexing->firsts, uint64_t);
    pass->firsts = firsts;
    if (indexing->slot != region->slot || indexing->elem_size != elem_size) {
        indexing->slot = region->slot;
        indexing->elem_size = elem_size;
        firsts[0] = 0;
        for (size_t pid = 0; pid < nprocs; pid++)
            firsts[pid + 1] = min_size(firsts[pid] + region->sizes[pid] / elem_size, INDEX_LIMIT);
    }
    pass->total = firsts[nprocs];
    return true;
}

static struct buffer *replies_of(struct queue *queue, enum operation operation, bool details)
{
    if (traits_of(operation).atomic)
        return details ? &queue->result_details : &queue->results;
    return details ? &queue->get_details : &queue->gets;
}

static bool reserve_tables(struct pass *pass)
{
    struct queue *queue = pass->queue;
    struct indexing *indexing = &queue->indexing;
    const enum operation operation = pass->transfer->operation;
    const size_t nprocs = (size_t)nprocs_of(pass);
    if (!indexing->lanes)
        indexing->lanes = calloc(nprocs, sizeof *indexing->lanes);
    if (!indexing->open)
        indexing->open = malloc(nprocs * sizeof *indexing->open);
    if (!indexing->lanes || !indexing->open || (pass->naming == BY_SEARCH && !list_firsts(pass)))
        return false;
    if (!traits_of(operation).reads_target && !traits_of(operation).atomic)
        return true;
    struct buffer *details = replies_of(queue, operation, true);
    pass->reply = (struct indexed_reply){pass->list->count, pass->transfer->size,
                                         nprocs <= UINT8_MAX + 1 ? 1 : sizeof(int)};
    if (!buffer_reserve(replies_of(queue, operation, false), sizeof(struct queued_reply)) ||
        !buffer_reserve(details, indexed_reply_size(pass->reply)))
        return false;
    pass->pids = details->bytes + details->used + sizeof pass->reply;
    return true;
}

/* Writes what comes before and after a lane's entries. */
static void commit_lane(const struct pass *pass, int pid)
{
    struct queue *queue = pass->queue;
    const struct buffer *batch = &queue->to[pid].batch;
    char *end = queue->indexing.lanes[pid].at;
    const size_t entries = (size_t)(end - batch->bytes) - batch->used - pass->before;
    const size_t shared = shared_value_size(pass->detail);
    if (entries == 0)
        return;
    struct transfer part = *pass->transfer;
    part.pid = pid;
    part.size *= entries / pass->stride;
    char *body = append_record(queue, part, head_of(part, LAYOUT_INDEXED, PROTOCOL_EAGER),
                               sizeof pass->detail + round_up(shared + entries, WORD) + WORD);
    memcpy(body, &pass->detail, sizeof pass->detail);
    if (shared > 0)
        memcpy(body + sizeof pass->detail, part.local.bytes, shared);
    memset(end, 0, 2 * WORD);
}

static void commit(const struct pass *pass)
{
    const struct transfer *transfer = pass->transfer;
    for (size_t i = 0; i < pass->nopen; i++)
        commit_lane(pass, pass->queue->indexing.open[i]);
    if (!pass->pids)
        return;
    memcpy(buffer_take(replies_of(pass->queue, transfer->operation, true),
                       indexed_reply_size(pass->reply)),
           &pass->reply, sizeof pass->reply);
    append_reply(replies_of(pass->queue, transfer->operation, false),
                 traits_of(transfer->operation).atomic ? transfer->old : transfer->local, 0,
                 REPLY_INDEXED);
}

/* With fewer indices, a list in order or with a few common ones takes less time than its counts. */
enum { TALLIED_PER_ELEMENT = 2, TALLIED_PER_PID = 64 };

static bool suits_tally(const struct pass *pass)
{
    const struct transfer *transfer = pass->transfer;
    const size_t count = pass->list->count;
    return transfer->operation == OPERATION_ACCUMULATE && transfer->how.op == RDMA_OP_SUM &&
           pass->detail.shares_value && pass->naming != BY_PIDS && pass->total > 0 &&
           count / TALLIED_PER_ELEMENT >= pass->total &&
           count / TALLIED_PER_PID >= (size_t)nprocs_of(pass) && count <= UINT32_MAX &&
           rdmai_number_kind((rdma_type_t)transfer->how.type) <= NUMBER_SIGNED;
}

static void commit_tally(const struct pass *pass, int pid, size_t count_size)
{
    const struct lane range = range_of(pass, pid);
    const char *counts = pass->queue->indexing.counts.bytes + range.first * count_size;
    const size_t size = range.elements * count_size;
    struct tally_detail detail = {0, (uint32_t)range.elements, (uint32_t)count_size};
    struct transfer part = *pass->transfer;
    memcpy(&detail.value, part.local.bytes, part.size);
    part.pid = pid;
    part.size *= rdmai_tally_total(counts, detail);
    if (part.size == 0)
        return;
    char *body = append_record(pass->queue, part, head_of(part, LAYOUT_TALLY, PROTOCOL_EAGER),
                               sizeof detail + round_up(size, WORD));
    memcpy(body, &detail, sizeof detail);
    memcpy(pad_data(body + sizeof detail, size), counts, size);
}

/* False, and nothing queued, if an index is bad or memory is short. */
static bool add_tallies(const struct pass *pass)
{
    struct buffer *counts = &pass->queue->indexing.counts;
    const size_t count_size =
        rdmai_tally_count(counts, pass->total, pass->list->indices, (uint32_t)pass->list->count);
    bool has_room = count_size > 0;
    for (int pid = 0; has_room && pid < nprocs_of(pass); pid++)
        has_room = buffer_reserve(&outgoing_to(pass->queue, pid)->batch,
                                  RECORD_OVERHEAD + sizeof(struct tally_detail) +
                                      range_of(pass, pid).elements * count_size);
    for (int pid = 0; has_room && pid < nprocs_of(pass); pid++)
        commit_tally(pass, pid, count_size);
    buffer_clear(counts);
    return has_room;
}

rdma_status_t rdmai_queue_add_indexed(struct queue *queue, const struct transfer *transfer,
                                      const rdma_indices_t *list, bool shares_value)
{
    const struct region *region = transfer->region;
    struct pass pass = {.queue = queue,
                        .transfer = transfer,
                        .list = list,
                        .naming = list->pids      ? BY_PIDS
                                  : region->sizes ? BY_SEARCH
                                                  : BY_DIVISION,
                        .detail = {transfer->size,
                                   region->largest > UINT32_MAX ? WORD : sizeof(uint32_t),
                                   shares_value},
                        .each = region_size(region) / transfer->size};
    pass.stride = entry_size(transfer->operation, pass.detail);
    pass.before =
        long_head_size(transfer->operation) + sizeof pass.detail + shared_value_size(pass.detail);
    if (pass.naming == BY_DIVISION &&
        (__builtin_mul_overflow(pass.each, (uint64_t)nprocs_of(&pass), &pass.total) ||
         pass.total > INDEX_LIMIT))
        pass.total = INDEX_LIMIT;
    if (!reserve_tables(&pass))
        return no_memory(&pass);
    if (suits_tally(&pass) && add_tallies(&pass))
        return RDMA_SUCCESS;
    const rdma_status_t status = add_entries(&pass);
    if (status == RDMA_SUCCESS)
        commit(&pass);
    for (size_t i = 0; i < pass.nopen; i++)
        queue->indexing.lanes[queue->indexing.open[i]] = (struct lane){0};
    return status;
}
