/* Draws lists. The messages come first, and each process then pairs their ends in its own way. */
#include "pattern.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#define MESSAGES_MAX (6 * PATTERN_PROCS_MAX)
#define LISTS_MAX (4 * MESSAGES_MAX)

enum end { SEND, RECEIVE };

static const int tags[] = {0, 1, 7, INT_MAX};

struct message {
    int pids[2];
    size_t tag, count;
    int64_t *positions[2];
    int places[2]; /* among the lists of each end */
};

static struct drawing {
    struct pattern *pattern;
    uint64_t state;
    size_t cells[PATTERN_PROCS_MAX];
    bool *received[PATTERN_PROCS_MAX];
    int64_t *room; /* for more positions */
    struct message messages[MESSAGES_MAX];
    size_t count;
} d;

static size_t below(size_t bound)
{
    return draw(&d.state, bound);
}

static bool one_in(size_t count)
{
    return below(count) == 0;
}

/* The next position of a list that has runs of about `run` cells. */
static size_t draw_position(const int64_t *list, size_t index, size_t cells, size_t run)
{
    return index == 0 || one_in(run) ? below(cells) : ((size_t)list[index - 1] + 1) % cells;
}

/* The message ends early if its receiver has no cell left. */
static void draw_message(int from, int to, size_t tag)
{
    static const size_t runs[] = {1, 1, 4, 50, SIZE_MAX, SIZE_MAX};
    const size_t cells = d.cells[to], wanted = one_in(4) ? 1 : 1 + below(cells / 3 + 1);
    const size_t send_run = runs[below(COUNT_OF(runs))], receive_run = runs[below(COUNT_OF(runs))];
    const size_t reach = one_in(4) ? 1 + below(d.cells[from]) / 8 : d.cells[from];
    int64_t *send = d.room, *receive = d.room + wanted;
    size_t count = 0;
    for (; count < wanted; count++) {
        size_t at = draw_position(receive, count, cells, receive_run), tried = 0;
        for (; tried < cells && d.received[to][at]; tried++)
            at = (at + 1) % cells;
        if (tried == cells)
            break;
        d.received[to][at] = true;
        receive[count] = (int64_t)at;
        send[count] = from == to && one_in(8)
                          ? receive[count]
                          : (int64_t)draw_position(send, count, reach, send_run);
        add_link(d.pattern, (struct cell){from, 0, (size_t)send[count]}, (struct cell){to, 0, at});
    }
    if (count > 8 && send_run == SIZE_MAX && send[count - 1] - send[0] == (int64_t)count - 1)
        d.pattern->cases |= CASE(RUN);
    if (count > reach)
        d.pattern->cases |= CASE(SENT_TWICE);
    if (count > 0)
        d.messages[d.count++] = (struct message){{from, to}, tag, count, {send, receive}, {0}};
    d.room += 2 * wanted;
}

/* Puts one end of a message into a list from `*next` on: a new one, or one that lacks that side. */
static void add_side(rdma_list_t *lists, int *count, int *next, const struct message *message,
                     enum end end)
{
    const int pid = message->pids[!end];
    int at = end == SEND || one_in(4) ? *count : *next;
    while (at < *count && (lists[at].pid != pid || lists[at].nreceive > 0))
        at++;
    if (at == *count)
        lists[(*count)++] = (rdma_list_t){.pid = pid, .send_tag = 1, .receive_tag = 7};
    if (end == SEND) {
        lists[at].nsend = message->count;
        lists[at].send = message->positions[SEND];
        lists[at].send_tag = tags[message->tag];
    } else {
        lists[at].nreceive = message->count;
        lists[at].receive = message->positions[RECEIVE];
        lists[at].receive_tag = tags[message->tag];
    }
    *next = at + 1;
}

/* A list that does nothing, although it may name the positions of a message. */
static rdma_list_t draw_idle_list(const struct message *message, enum end end)
{
    const int64_t *positions = message->positions[end];
    if (one_in(2)) {
        d.pattern->cases |= CASE(EMPTY);
        return (rdma_list_t){.pid = (int)below((size_t)nprocs), .send = positions};
    }
    d.pattern->cases |= CASE(NULL_PID);
    return (rdma_list_t){.pid = MPI_PROC_NULL,
                         .nsend = message->count,
                         .nreceive = end == RECEIVE ? message->count : 0,
                         .send = positions,
                         .receive = positions};
}

/* Messages of one tag keep their order. The tags come in any order, at each end. */
static int draw_lists_of(int pid, rdma_list_t *lists)
{
    int count = 0;
    for (enum end end = SEND; end <= RECEIVE; end++) {
        size_t order[COUNT_OF(tags)];
        int next[PATTERN_PROCS_MAX] = {0};
        shuffle(&d.state, order, COUNT_OF(tags));
        for (size_t turn = 0; turn < COUNT_OF(tags); turn++) {
            for (struct message *message = d.messages; message < d.messages + d.count; message++) {
                if (message->pids[end] != pid || message->tag != order[turn])
                    continue;
                if (one_in(8))
                    lists[count++] = draw_idle_list(message, end);
                add_side(lists, &count, &next[message->pids[!end]], message, end);
                message->places[end] = next[message->pids[!end]];
            }
        }
    }
    return count;
}

static void note_crossings(void)
{
    for (const struct message *a = d.messages; a < d.messages + d.count; a++) {
        for (const struct message *b = d.messages; b < a; b++) {
            if (a->pids[SEND] == b->pids[SEND] && a->pids[RECEIVE] == b->pids[RECEIVE] &&
                (a->places[SEND] < b->places[SEND]) != (a->places[RECEIVE] < b->places[RECEIVE]))
                d.pattern->cases |= CASE(TAGS_CROSS);
        }
    }
}

static void print_message(const struct message *message)
{
    printf("pid %d to pid %d, tag %d:", message->pids[SEND], message->pids[RECEIVE],
           tags[message->tag]);
    for (size_t i = 0; i < message->count; i++)
        printf(" %" PRId64 ">%" PRId64, message->positions[SEND][i],
               message->positions[RECEIVE][i]);
    printf("\n");
    fflush(stdout);
}

struct pattern *draw_lists(uint64_t seed, size_t cells)
{
    static rdma_list_t others[LISTS_MAX];
    struct pattern *pattern = new_pattern(seed);
    d = (struct drawing){.pattern = pattern, .state = scramble(~seed)};
    const size_t messages = below(6 * (size_t)nprocs + 1), ntags = one_in(2) ? 1 : COUNT_OF(tags);
    const int idle = one_in(4) ? (int)below((size_t)nprocs) : -1;
    for (int pid = 0; pid < nprocs; pid++) {
        d.cells[pid] = pid == idle ? 0 : 1 + below(cells);
        d.received[pid] = must_allocate(d.cells[pid] + 1);
        pattern->processes[pid] = (struct process){
            .cells = {d.cells[pid]}, .narrays = 1, .arrays = {{.block = pid == idle ? -1 : 0}}};
    }
    d.room = pattern->storage = must_allocate((messages + 1) * (cells + 2) * sizeof *d.room);
    for (size_t i = 0; i < messages; i++) {
        const int from = (int)below((size_t)nprocs), to = (int)below((size_t)nprocs);
        if (from != idle && to != idle)
            draw_message(from, to, below(ntags));
    }
    pattern->has_lists = true;
    pattern->lists = must_allocate(sizeof others);
    for (int pid = 0; pid < nprocs; pid++) {
        const int count = draw_lists_of(pid, pid == me ? pattern->lists : others);
        pattern->nlists = pid == me ? count : pattern->nlists;
        pattern->cases |= count == 0 ? CASE(IDLE_PROCESS) : 0;
        free(d.received[pid]);
    }
    for (size_t i = 0; i < d.count && me == 0 && getenv("TEST_PRINT"); i++)
        print_message(&d.messages[i]);
    note_crossings();
    finish_links(pattern);
    return pattern;
}
