#include "registration/extents.h"

#include <stdlib.h>

static struct word read_word(const char *text)
{
    static const char cut[] = "...";
    struct word word = {0};
    size_t length = 0;
    for (; text && text[length]; length++)
        word.digest = mix_bits(word.digest + (unsigned char)text[length]);
    if (length >= sizeof word.text) {
        length = sizeof word.text - sizeof cut;
        while (length > 0 && (text[length] & 0xc0) == 0x80) /* inside a character of UTF-8 */
            length--;
        memcpy(word.text + length, cut, sizeof cut);
    }
    if (text)
        memcpy(word.text, text, length);
    return word;
}

rdma_status_t rdmai_extents_read(struct job *job, const rdma_array_t *array,
                                 struct extents *extents)
{
    if (!array)
        return RDMA_SUCCESS;
    const int rank = array->rank;
    if (rank < 0 || rank > EXTENTS_RANK_MAX)
        return FAIL(job, RDMA_ERR_ARGUMENT, "rank is %d, but must be from 0 to %d", rank,
                    EXTENTS_RANK_MAX);
    if (rank > 0 && !array->strides)
        return FAIL(job, RDMA_ERR_ARGUMENT, "strides is NULL");
    extents->rank = (size_t)rank;
    for (int d = 0; d < rank; d++)
        extents->strides[d] = array->strides[d];
    extents->words[WORD_TYPE] = read_word(array->type);
    extents->words[WORD_ORDER] = read_word(array->order);
    return RDMA_SUCCESS;
}

uint64_t rdmai_extents_digest(const struct extents *extents)
{
    uint64_t digest = extents->size;
    for (size_t d = 1; d < extents->rank; d++)
        digest = mix_bits(digest) + extents->strides[d];
    const struct word *words = extents->words;
    if (extents->rank <= 1 && !words[WORD_TYPE].text[0] && !words[WORD_ORDER].text[0])
        return digest;
    for (int w = 0; w < WORD_COUNT; w++)
        digest = mix_bits(digest) + words[w].digest;
    return digest | DIGEST_OF_EXTENTS;
}

/* `all` has the extents of every process. */
static rdma_status_t compare_words(struct job *job, const struct extents *all, int which,
                                   const char *subject)
{
    int first = -1;
    for (int pid = 0; pid < job->nprocs; pid++) {
        const struct word *word = &all[pid].words[which];
        if (!word->text[0])
            continue;
        first = first < 0 ? pid : first;
        const struct word *model = &all[first].words[which];
        if (word->digest != model->digest)
            return FAIL(job, RDMA_ERR_MISMATCH, "the %s is %s on pid %d, but %s on pid %d", subject,
                        model->text, first, word->text, pid);
    }
    return RDMA_SUCCESS;
}

/* The offset below which an element has the same indices in both arrays: the shorter stride of the
 * first dimension in which they differ. */
static size_t bytes_alike(const struct extents *own, const struct extents *other)
{
    for (size_t d = 1; d < min_size(own->rank, other->rank); d++) {
        if (own->strides[d] != other->strides[d])
            return min_size(own->strides[d], other->strides[d]);
    }
    return SIZE_MAX;
}

/* Regions that are stated alike everywhere need no table, so only the others come here. One
 * allocation holds `sizes`, then `alike`, and then for a while the extents of every process. */
rdma_status_t rdmai_gather_sizes(rdma_t *ctx, enum call call, const struct extents *extents,
                                 struct region *region)
{
    struct job *job = &ctx->job;
    const size_t size = region_size(region), nprocs = (size_t)job->nprocs;
    const size_t kept = extents ? 2 * nprocs : 0;
    const size_t each = extents ? sizeof *extents : sizeof size;
    struct round *round = round_start(&ctx->net, PHASE_FIRST);
    rdma_status_t own = RDMA_SUCCESS;
    round->consensus.call = call;
    region->sizes = malloc(kept * sizeof size + nprocs * each);
    if (region->sizes) {
        round->payload = (struct payload){
            .signature = call, .size = each, .table = (char *)(region->sizes + kept)};
        memcpy(payload_of(round, job->pid), extents ? (const void *)extents : &size, each);
    } else {
        own = FAIL(job, RDMA_ERR_NO_MEMORY, "no memory for the region's sizes");
    }
    TRY(rdmai_run_round(&ctx->net, round, own));
    if (own || !extents)
        return own;

    const struct extents *all = (struct extents *)(region->sizes + kept);
    TRY(compare_words(job, all, WORD_TYPE, call == CALL_PLAN_CREATE ? "plan" : "array's type"));
    TRY(compare_words(job, all, WORD_ORDER, "array's order"));
    for (size_t pid = 0; pid < nprocs; pid++) {
        region->sizes[pid] = all[pid].size;
        region->sizes[nprocs + pid] = bytes_alike(extents, &all[pid]);
    }
    size_t *shrunk = realloc(region->sizes, kept * sizeof size);
    region->sizes = shrunk ? shrunk : region->sizes;
    region->alike = region->sizes + nprocs;
    return RDMA_SUCCESS;
}

/* The subject is no kind of plan, so the call does not match a constructor. */
static rdma_status_t compare_plans(rdma_t *ctx, const char *text)
{
    const struct extents extents = {.words[WORD_TYPE] = read_word(text)};
    struct consensus consensus = {
        .call = CALL_PLAN_CREATE, .subject = UINT64_MAX, .value = rdmai_extents_digest(&extents)};
    TRY(rdmai_agree(&ctx->net, &consensus, RDMA_SUCCESS));
    if (!(consensus.flags & CONSENSUS_VALUES_DIFFER))
        return RDMA_SUCCESS;
    struct region table = {0};
    const rdma_status_t status = rdmai_gather_sizes(ctx, CALL_PLAN_CREATE, &extents, &table);
    if (!is_final(status))
        free(table.sizes);
    return status; /* NOLINT(*.Malloc): MPI may still write to the table */
}

rdma_status_t rdma_halo_compare(rdma_t *ctx, const char *text)
{
    const char *const call = "rdma_halo_create"; /* as a binding's user knows it */
    return GUARDED_CALL(ctx, call, is_idle(ctx), report_recoverable,
                        OBSERVED_AS(ctx, call, compare_plans(ctx, text)));
}

static rdma_status_t find_remote(rdma_t *ctx, const void *addr, int pid, rdma_remote_t *remote)
{
    if ((unsigned)pid >= open_pids(ctx) || !remote)
        return RDMA_ERR_ARGUMENT;
    const struct region *region = region_around(&ctx->slots.global, addr);
    if (!region)
        return RDMA_ERR_UNREGISTERED;
    remote->offset = (uintptr_t)addr - region->span.start;
    remote->size = region_size(region);
    remote->peer_size = region_size_on(region, pid);
    remote->alike = region->alike ? region->alike[pid] : SIZE_MAX;
    remote->rank = region->rank;
    return RDMA_SUCCESS;
}

rdma_status_t rdma_find_remote(rdma_t *ctx, const void *addr, int pid, rdma_remote_t *remote)
{
    return leave(ctx, __func__,
                 enter_to_queue(ctx, __func__) ? find_remote(ctx, addr, pid, remote)
                                               : RDMA_ERR_ARGUMENT);
}

static rdma_status_t find_slot(rdma_t *ctx, const void *addr, rdma_slot_t *slot, size_t *offset)
{
    const struct region *region = region_around(&ctx->slots.global, addr);
    if (!region)
        return RDMA_ERR_UNREGISTERED;
    *slot = region->slot;
    *offset = (uintptr_t)addr - region->span.start;
    return RDMA_SUCCESS;
}

rdma_status_t rdma_find_slot(rdma_t *ctx, const void *addr, rdma_slot_t *slot, size_t *offset)
{
    const bool able = enter_to_queue(ctx, __func__) && slot && offset;
    return leave(ctx, __func__, able ? find_slot(ctx, addr, slot, offset) : RDMA_ERR_ARGUMENT);
}
