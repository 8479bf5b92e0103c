#include "diag/neighbours.h"

#include "job/wait.h"
#include "util/buffer.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* The subjects are the fences, the first plans by their numbers, and all later plans as one. */
#define FENCES 0
#define LATER_PLANS 31
#define SUBJECTS (LATER_PLANS + 1)

#define RANGES_SHOWN 24

static const struct {
    rdma_stat_t counter;
    const char *name;
} paths[] = {{RDMA_STAT_DIRECT, "direct"},           {RDMA_STAT_DEVICE_IPC, "device IPC"},
             {RDMA_STAT_STAGED, "staged"},           {RDMA_STAT_BOUNCED, "bounced"},
             {RDMA_STAT_HOST_PACKED, "host packed"}, {RDMA_STAT_WINDOW, "window"},
             {RDMA_STAT_MPI_MESSAGE, "message"},     {RDMA_STAT_DEVICE_MPI, "device MPI"}};

/* Each path has a line for the node, and then one for other nodes. */
#define LINES (2 * COUNT_OF(paths))

struct pid_range {
    int first, last;
};

struct line {
    int64_t bytes;
    struct buffer ranges; /* ascending, with gaps between them */
};

struct neighbours {
    struct subject {
        char name[RDMA_NAME_MAX + 1];
        struct line lines[LINES];
    } subjects[SUBJECTS];
};

struct neighbours *rdmai_neighbours_open(void)
{
    return calloc(1, sizeof(struct neighbours));
}

void rdmai_neighbours_clear(struct neighbours *all)
{
    for (size_t i = 0; all && i < SUBJECTS * LINES; i++) {
        struct line *line = &all->subjects[i / LINES].lines[i % LINES];
        rdmai_buffer_free(&line->ranges);
        *line = (struct line){0};
    }
}

void rdmai_neighbours_close(struct neighbours *all)
{
    rdmai_neighbours_clear(all);
    free(all);
}

/* Without memory for a new range, the pid goes unlisted. */
static void add_pid(struct buffer *list, int pid)
{
    struct pid_range *ranges = BUFFER_ITEMS(list, struct pid_range);
    const size_t count = BUFFER_COUNT(list, struct pid_range);
    size_t at = 0; /* the first range that does not end before the pid's predecessor */
    for (size_t end = count; at < end;) {
        const size_t middle = (at + end) / 2;
        if (ranges[middle].last < pid - 1)
            at = middle + 1;
        else
            end = middle;
    }
    if (at == count || ranges[at].first > pid + 1) {
        if (!buffer_append(list, &(struct pid_range){0}, sizeof *ranges))
            return;
        ranges = BUFFER_ITEMS(list, struct pid_range);
        memmove(&ranges[at + 1], &ranges[at], (count - at) * sizeof *ranges);
        ranges[at] = (struct pid_range){pid, pid};
    } else if (pid < ranges[at].first) {
        ranges[at].first = pid;
    } else if (at + 1 < count && ranges[at + 1].first == pid + 1 && pid > ranges[at].last) {
        ranges[at].last = ranges[at + 1].last;
        memmove(&ranges[at + 1], &ranges[at + 2], (count - at - 2) * sizeof *ranges);
        list->used -= sizeof *ranges;
    } else if (pid > ranges[at].last) {
        ranges[at].last = pid;
    }
}

void rdmai_neighbours_add(struct neighbours *all, const struct path_event *event)
{
    struct subject *subject = &all->subjects[event->plan < LATER_PLANS ? event->plan : LATER_PLANS];
    size_t path = 0;
    while (paths[path].counter != event->path)
        path++;
    struct line *line = &subject->lines[path + (event->on_node ? 0 : COUNT_OF(paths))];
    line->bytes += event->bytes;
    add_pid(&line->ranges, event->pid);
}

void rdmai_neighbours_name(struct neighbours *all, uint64_t plan, const char *name)
{
    if (plan < LATER_PLANS)
        memcpy(all->subjects[plan].name, name, strlen(name) + 1);
}

/* ---- Printing ---- */

/* A line of all processes together, with the first ranges of the lowest pids. */
struct gathered {
    struct {
        int64_t bytes, pairs;
        int64_t owners[RANGES_SHOWN]; /* each is a pid plus 1; 0 where the ranges end */
    } head;
    int64_t ranges[RANGES_SHOWN]; /* the first pid in the upper half, the last in the lower */
};

_Static_assert(RANGES_SHOWN + 2 <= REDUCE_MAX && SUBJECTS <= REDUCE_MAX, "one reduction each");

static rdma_status_t count_earlier(struct job *job, int64_t own, int64_t *earlier)
{
    MPI_Request request;
    job->reducing[0] = own;
    TRY_MPI(job, MPI_Iscan, MPI_IN_PLACE, job->reducing, 1, MPI_INT64_T, MPI_SUM, job->comm,
            &request);
    TRY(rdmai_complete(job, &request));
    *earlier = job->reducing[0] - own;
    return RDMA_SUCCESS;
}

/* Each process fills in places of its own, so a sum joins them. */
static rdma_status_t gather(struct job *job, const struct line *line, struct gathered *all)
{
    int64_t at = 0;
    TRY(count_earlier(job, (int64_t)BUFFER_COUNT(&line->ranges, struct pid_range), &at));
    *all = (struct gathered){.head.bytes = line->bytes};
    BUFFER_EACH (&line->ranges, const struct pid_range, range) {
        all->head.pairs += range->last - range->first + 1;
        if (at < RANGES_SHOWN) {
            all->head.owners[at] = job->pid + 1;
            all->ranges[at++] = (int64_t)range->first << 32 | range->last;
        }
    }
    TRY(rdmai_allreduce(job, job->comm, (int64_t *)(void *)&all->head, RANGES_SHOWN + 2, MPI_SUM));
    return rdmai_allreduce(job, job->comm, all->ranges, RANGES_SHOWN, MPI_SUM);
}

/* As in "0 to 1, 3-5; 1 to 0; and 40 more pairs". */
static void write_pairs(FILE *out, const struct gathered *all, const char *direction)
{
    const int64_t *owners = all->head.owners;
    int64_t unlisted = all->head.pairs;
    for (size_t i = 0; i < RANGES_SHOWN && owners[i] > 0; i++) {
        const int first = (int)(all->ranges[i] >> 32), last = (int)(all->ranges[i] & INT32_MAX);
        if (i > 0 && owners[i] == owners[i - 1])
            fprintf(out, ", %d", first);
        else
            fprintf(out, "%s %" PRId64 " %s %d", i > 0 ? ";" : ":", owners[i] - 1, direction,
                    first);
        if (last > first)
            fprintf(out, "-%d", last);
        unlisted -= last - first + 1;
    }
    if (unlisted > 0)
        fprintf(out, "; and %" PRId64 " more pair%s", unlisted, unlisted > 1 ? "s" : "");
}

/* A name may neither break nor forge a line. */
static void write_subject(FILE *out, size_t subject, const char *name)
{
    if (subject == FENCES)
        fputs("fences", out);
    else
        fprintf(out, subject == LATER_PLANS ? "plans from %zu on" : "plan %zu", subject);
    if (!*name)
        return;
    fputs(" \"", out);
    for (; *name; name++)
        fputc((unsigned char)*name < ' ' || *name == '\x7f' ? ' ' : *name, out);
    fputc('"', out);
}

/* It goes out in one write, so that no other process's output falls into it. */
static void print_line(size_t subject, const char *name, size_t line, const struct gathered *all)
{
    char text[2 * KIB] = "";
    FILE *out = fmemopen(text, sizeof text - 1, "w");
    if (!out)
        return;
    fputs("rdma stats: ", out);
    write_subject(out, subject, name);
    fprintf(out, ", %s: %s %" PRId64, line < COUNT_OF(paths) ? "on a node" : "between nodes",
            paths[line % COUNT_OF(paths)].name, all->head.bytes);
    write_pairs(out, all, subject == FENCES ? "from" : "to");
    fputc('\n', out);
    fclose(out);
    fputs(text, stderr);
}

rdma_status_t rdmai_neighbours_print(const struct neighbours *all, struct job *job)
{
    int64_t used[SUBJECTS] = {0};
    for (size_t i = 0; i < SUBJECTS * LINES; i++)
        used[i / LINES] |= (int64_t)(all->subjects[i / LINES].lines[i % LINES].bytes > 0)
                           << i % LINES;
    TRY(rdmai_allreduce(job, job->comm, used, SUBJECTS, MPI_BOR));
    for (size_t i = 0; i < SUBJECTS * LINES; i++) {
        const struct subject *subject = &all->subjects[i / LINES];
        struct gathered gathered;
        if (!(used[i / LINES] >> i % LINES & 1))
            continue;
        TRY(gather(job, &subject->lines[i % LINES], &gathered));
        if (job->pid == 0)
            print_line(i / LINES, subject->name, i % LINES, &gathered);
    }
    return RDMA_SUCCESS;
}
