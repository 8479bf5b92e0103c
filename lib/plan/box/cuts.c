#include "plan/box/cuts.h"

#include "plan/box/search.h"
#include "util/sort.h"

#include <stdlib.h>

enum { LOWER_SIDE = 1, UPPER_SIDE = 2 };

/* The subgroups from `first` up to `end`, which `cuts[middle - 1]` divides. */
struct halves {
    int first, middle, end;
};

static struct halves halves_of(int first, int end)
{
    return (struct halves){first, first + (end - first) / 2, end};
}

static int count_pids(const struct pid_group *group, int first, int end)
{
    return first_pid_of(group, end) - first_pid_of(group, first);
}

static int64_t last_of(const struct part_axis *axis)
{
    return reaches(axis, INT64_MAX) ? INT64_MAX : axis->first + (int64_t)(axis->count - 1);
}

static unsigned sides_of(const struct pid_group *group, struct halves halves, struct box_cut cut,
                         const struct box_part *part)
{
    if (cut.d >= 0)
        return (part->axes[cut.d].first <= cut.last ? LOWER_SIDE : 0) |
               (last_of(&part->axes[cut.d]) > cut.last ? UPPER_SIDE : 0);
    if (!part->is_target)
        return LOWER_SIDE | UPPER_SIDE;
    const uint64_t hash = hash_part(part, (uint64_t)first_pid_of(group, halves.middle));
    return hash % (uint64_t)count_pids(group, halves.first, halves.end) <
                   (uint64_t)count_pids(group, halves.first, halves.middle)
               ? LOWER_SIDE
               : UPPER_SIDE;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as SUBGROUPS_MAX can be halved. */
static uint32_t subgroups_among(const struct pid_group *group, const struct box_cut *cuts,
                                const struct box_part *part, int first, int end)
{
    if (end - first == 1)
        return 1U << first;
    const struct halves halves = halves_of(first, end);
    const unsigned sides = sides_of(group, halves, cuts[halves.middle - 1], part);
    return (sides & LOWER_SIDE ? subgroups_among(group, cuts, part, first, halves.middle) : 0) |
           (sides & UPPER_SIDE ? subgroups_among(group, cuts, part, halves.middle, end) : 0);
}

uint32_t rdmai_subgroups_of(const struct pid_group *group, const struct box_cut *cuts,
                            const struct box_part *part)
{
    return subgroups_among(group, cuts, part, 0, group->nsubgroups);
}

void rdmai_raise_corner(const struct pid_group *group, const struct box_cut *cuts, int subgroup,
                        int64_t *corner)
{
    struct halves halves = halves_of(0, group->nsubgroups);
    while (halves.end - halves.first > 1) {
        const struct box_cut cut = cuts[halves.middle - 1];
        const bool upper = subgroup >= halves.middle;
        if (upper && cut.d >= 0 && cut.last >= corner[cut.d] && cut.last < INT64_MAX)
            corner[cut.d] = cut.last + 1;
        halves =
            upper ? halves_of(halves.middle, halves.end) : halves_of(halves.first, halves.middle);
    }
}

/* ---- Choosing ---- */

struct cut_chooser {
    const struct pid_group *group;
    const struct box_parts *sample;
    struct box_cut *cuts;
    int64_t *firsts, *lasts; /* room for a position of each part */
};

/* The best cut so far. */
struct cut_choice {
    double lower_share; /* of the processes */
    double cost;
    struct box_cut cut;
};

/* The cost is the load of the fuller side. Parts that go to both sides add to it once more, since
 * later cuts are likely to copy them again. */
static void consider(struct cut_choice *choice, struct box_cut cut, double lower, double upper)
{
    const double loads[2] = {lower / choice->lower_share, upper / (1 - choice->lower_share)};
    const double cost = (loads[0] > loads[1] ? loads[0] : loads[1]) + (lower + upper) / 2;
    if (cost < choice->cost) {
        choice->cost = cost;
        choice->cut = cut;
    }
}

static bool lower_position(const void *a, const void *b)
{
    return *(const int64_t *)a < *(const int64_t *)b;
}

/* A plane can be lowered to where some part ends without adding to either side. */
static void consider_planes(const struct cut_chooser *chooser, struct part_list parts, int d,
                            struct cut_choice *choice)
{
    int64_t *firsts = chooser->firsts, *lasts = chooser->lasts;
    for (size_t i = 0; i < parts.count; i++) {
        const struct part_axis *axis = &part_at(chooser->sample, parts.items[i])->axes[d];
        firsts[i] = axis->first;
        lasts[i] = last_of(axis);
    }
    sort_items(firsts, parts.count, sizeof *firsts, lower_position);
    sort_items(lasts, parts.count, sizeof *lasts, lower_position);
    for (size_t i = 0, lower = 0; i < parts.count; i++) {
        while (lower < parts.count && firsts[lower] <= lasts[i])
            lower++;
        if (i + 1 == parts.count || lasts[i + 1] > lasts[i])
            consider(choice, (struct box_cut){d, lasts[i]}, (double)lower,
                     (double)(parts.count - i - 1));
    }
}

static struct box_cut best_cut(const struct cut_chooser *chooser, struct part_list parts,
                               struct halves halves)
{
    const double share = (double)count_pids(chooser->group, halves.first, halves.middle) /
                         count_pids(chooser->group, halves.first, halves.end);
    struct cut_choice choice = {share, (double)SIZE_MAX, {0, INT64_MAX}};
    for (int d = 0; d < chooser->sample->ndims; d++)
        consider_planes(chooser, parts, d, &choice);
    double targets = 0;
    for (size_t i = 0; i < parts.count; i++)
        targets += part_at(chooser->sample, parts.items[i])->is_target;
    const double sources = (double)parts.count - targets;

    /* The parts that the sample has missed could be sources, so a plane wins if it is as good. */
    if (targets > 1)
        consider(&choice, (struct box_cut){-1, 0}, sources + 1 + targets * share,
                 sources + 1 + targets * (1 - share));
    return choice.cut;
}

/* Returns the parts that go to `side`, which it moves to the front. */
static struct part_list parts_on(const struct cut_chooser *chooser, struct part_list parts,
                                 struct halves halves, unsigned side)
{
    size_t count = 0;
    for (size_t i = 0; i < parts.count; i++) {
        const uint32_t item = parts.items[i];
        if (side & sides_of(chooser->group, halves, chooser->cuts[halves.middle - 1],
                            part_at(chooser->sample, item))) {
            parts.items[i] = parts.items[count];
            parts.items[count++] = item;
        }
    }
    return (struct part_list){parts.items, count};
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as SUBGROUPS_MAX can be halved. */
static void choose_among(const struct cut_chooser *chooser, struct part_list parts, int first,
                         int end)
{
    if (end - first == 1)
        return;
    const struct halves halves = halves_of(first, end);
    chooser->cuts[halves.middle - 1] = best_cut(chooser, parts, halves);
    choose_among(chooser, parts_on(chooser, parts, halves, LOWER_SIDE), first, halves.middle);
    choose_among(chooser, parts_on(chooser, parts, halves, UPPER_SIDE), halves.middle, end);
}

bool rdmai_choose_cuts(const struct pid_group *group, const struct box_parts *sample,
                       struct box_cut *cuts)
{
    const size_t count = count_parts(sample);
    int64_t *positions = malloc((2 * count + 1) * sizeof *positions);
    uint32_t *items = malloc((count + 1) * sizeof *items);
    const bool allocated = positions && items;
    if (allocated) {
        for (uint32_t i = 0; i < count; i++)
            items[i] = i;
        choose_among(&(struct cut_chooser){group, sample, cuts, positions, positions + count},
                     (struct part_list){items, count}, 0, group->nsubgroups);
    }
    free(positions);
    free(items);
    return allocated;
}
