/* Letters within a node. A cell announces each. Its bytes lie in the cell, or in one of the
 * sender's trays, where they are read in place; failing both, they come through the ring. */
#include "transport/shm.h"

/* A peer that has sent its next letter has read ours, which saves looking at its line. */
static bool is_back(const struct shm *shm, struct loan loan, bool ask)
{
    const struct neighbour *reader = &shm->neighbours[loan.rank];
    /* Acquire: pairs with the release in rdmai_shm_release. */
    return loan.letter == 0 || reader->letters_in[LANE_FIRST] > loan.letter ||
           (ask &&
            atomic_load_explicit(&reader->port_in->released, memory_order_acquire) >= loan.letter);
}

static uint32_t lend_tray(struct network *net, int rank, const struct parcel *parcel)
{
    struct shm *shm = net->shm;
    for (size_t turn = 0; turn < (size_t)2 * TRAYS && parcel->length <= shm->tray_size; turn++) {
        const size_t tray = turn % TRAYS;
        if (!is_back(shm, shm->loans[tray], turn >= TRAYS))
            continue;
        shm->loans[tray] = (struct loan){rank, shm->neighbours[rank].letters_out[LANE_FIRST]};
        memcpy(shm->neighbours[net->node.rank].trays + tray * shm->tray_size, parcel->bytes,
               parcel->length);
        return (uint32_t)(tray * shm->tray_size);
    }
    return CELL_HELD;
}

rdma_status_t rdmai_shm_send(struct network *net, struct letter *letter)
{
    const struct parcel *parcel = &letter->parcel;
    const int rank = node_rank_of(&net->node, parcel->pid);
    struct neighbour *to = &net->shm->neighbours[rank];
    if (!letter->under_way) {
        const uint64_t number = ++to->letters_out[letter->lane];
        struct cell *cell = &to->port_out->letters[letter->lane][number & 1];
        const uint32_t offset = parcel->length > CELL_BYTES ? lend_tray(net, rank, parcel) : 0;
        if (parcel->length > 0 && parcel->length <= CELL_BYTES)
            memcpy(cell->bytes, parcel->bytes, parcel->length);
        cell->length = parcel->length;
        cell->offset = offset;
        /* Release: the cell and the tray are written, and we are done with its earlier letters. */
        atomic_store_explicit(&cell->round, (uint32_t)number, memory_order_release);
        letter->under_way = offset == CELL_HELD;
    }
    /* Chunks for a peer that is not reading yet would hold up the others. Relaxed: the tickets
     * order the bytes. */
    if (letter->under_way &&
        atomic_load_explicit(&to->port_in->opened[letter->lane], memory_order_relaxed) ==
            to->letters_out[letter->lane])
        letter->done += rdmai_ring_write(net, rank, parcel->bytes + letter->done,
                                         parcel->length - letter->done);
    letter->complete = !letter->under_way || letter->done == parcel->length;
    return RDMA_SUCCESS;
}

static rdma_status_t open_letter(struct network *net, struct neighbour *from, struct letter *letter,
                                 struct cell *cell)
{
    struct parcel *parcel = &letter->parcel;
    parcel->length = (size_t)cell->length;
    parcel->bytes = cell->bytes;
    letter->complete = parcel->length <= CELL_BYTES || cell->offset != CELL_HELD;
    if (!letter->complete) {
        TRY(letter_reserve(letter, net->job, parcel->length));
        buffer_take(&letter->landed, parcel->length);
    } else if (parcel->length > CELL_BYTES) {
        if (!fits(cell->offset, parcel->length, TRAYS * net->shm->tray_size))
            return FAIL(net->job, RDMA_ERR_MPI, "a note from pid %d is damaged", parcel->pid);
        parcel->bytes = from->trays + cell->offset;
        from->borrowed = true;
    }
    letter->under_way = true;
    return RDMA_SUCCESS;
}

rdma_status_t rdmai_shm_receive(struct network *net, struct letter *letter)
{
    const struct parcel *parcel = &letter->parcel;
    const int rank = node_rank_of(&net->node, parcel->pid);
    struct neighbour *from = &net->shm->neighbours[rank];
    if (!letter->under_way) {
        const uint64_t number = from->letters_in[letter->lane] + 1;
        struct cell *cell = &from->port_in->letters[letter->lane][number & 1];
        /* Acquire: pairs with the release in rdmai_shm_send. */
        if (atomic_load_explicit(&cell->round, memory_order_acquire) != (uint32_t)number)
            return RDMA_SUCCESS;
        TRY(open_letter(net, from, letter, cell));
        from->letters_in[letter->lane] = number;
        /* Relaxed: it only invites the chunks, whose tickets order the bytes. */
        if (!letter->complete)
            atomic_store_explicit(&from->port_out->opened[letter->lane], number,
                                  memory_order_relaxed);
    }
    if (letter->complete)
        return RDMA_SUCCESS;
    letter->done +=
        rdmai_ring_read(net, rank, parcel->bytes + letter->done, parcel->length - letter->done);
    letter->complete = letter->done == parcel->length;
    return RDMA_SUCCESS;
}

void rdmai_shm_release(struct network *net, int pid)
{
    struct neighbour *from = &net->shm->neighbours[node_rank_of(&net->node, pid)];
    /* Release: our reads of its trays are done. */
    if (from->borrowed)
        atomic_store_explicit(&from->port_out->released, from->letters_in[LANE_FIRST],
                              memory_order_release);
    from->borrowed = false;
}
