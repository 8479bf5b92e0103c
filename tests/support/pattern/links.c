#include "pattern.h"

struct pattern *new_pattern(uint64_t seed)
{
    EXPECT(nprocs <= PATTERN_PROCS_MAX, "too many processes");
    struct pattern *pattern = must_allocate(sizeof *pattern);
    pattern->seed = seed;
    return pattern;
}

void free_pattern(struct pattern *pattern)
{
    free(pattern->links);
    free(pattern->lists);
    free(pattern->storage);
    free(pattern);
}

static int compare_cells(const struct cell *a, const struct cell *b)
{
    if (a->pid != b->pid)
        return a->pid - b->pid;
    if (a->array != b->array)
        return a->array - b->array;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

bool are_one_cell(struct cell a, struct cell b)
{
    return compare_cells(&a, &b) == 0;
}

static int by_owner(const void *a, const void *b)
{
    return compare_cells(&((const struct link *)a)->owner, &((const struct link *)b)->owner);
}

static int in_fold_order(const void *a, const void *b)
{
    return by_owner(a, b)
               ?: compare_cells(&((const struct link *)a)->copy, &((const struct link *)b)->copy);
}

bool add_link(struct pattern *pattern, struct cell owner, struct cell copy)
{
    if (are_one_cell(owner, copy)) {
        pattern->cases |= CASE(OWN_SOURCE);
        return false;
    }
    if (pattern->nlinks == pattern->links_room) {
        pattern->links_room = 2 * pattern->links_room + 256;
        pattern->links = realloc(pattern->links, pattern->links_room * sizeof *pattern->links);
        EXPECT(pattern->links, "no memory for %zu links", pattern->links_room);
    }
    pattern->links[pattern->nlinks++] = (struct link){owner, copy};
    return true;
}

static void note_cases(struct pattern *pattern, const struct link *link)
{
    const struct link reader = {.owner = link->copy};
    if (link->owner.pid == link->copy.pid)
        pattern->cases |= CASE(LOCAL_COPY);
    if (link > pattern->links && by_owner(link - 1, link) == 0 &&
        link[-1].copy.pid == link->copy.pid)
        pattern->cases |= CASE(COPIES_ON_ONE_PROCESS);
    if (!(pattern->cases & CASE(READ_AND_WRITTEN)) &&
        bsearch(&reader, pattern->links, pattern->nlinks, sizeof reader, by_owner))
        pattern->cases |= CASE(READ_AND_WRITTEN);
}

void finish_links(struct pattern *pattern)
{
    struct link *links = pattern->links;
    size_t kept = 0;
    if (pattern->nlinks > 0)
        qsort(links, pattern->nlinks, sizeof *links, in_fold_order);
    for (size_t i = 0; i < pattern->nlinks; i++)
        note_cases(pattern, &links[i]);
    for (size_t i = 0; i < pattern->nlinks; i++) {
        if (links[i].owner.pid == me || links[i].copy.pid == me)
            links[kept++] = links[i];
    }
    pattern->nlinks = kept;
}

bool is_neighbour(const struct pattern *pattern, int pid)
{
    for (size_t i = 0; pid != me && i < pattern->nlinks; i++) {
        if (pattern->links[i].owner.pid == pid || pattern->links[i].copy.pid == pid)
            return true;
    }
    return false;
}
