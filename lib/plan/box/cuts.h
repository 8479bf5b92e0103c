/* Shares parts out among the subgroups of a group of processes, so that any two that overlap meet
 * in one of them.
 *
 * A cut divides some subgroups into a lower and an upper half, and further cuts divide those. Most
 * cuts are planes: a part goes to each side on which it has cells. Where planes do not help, as
 * with many targets of one position, a cut deals the targets out, and sources go to both sides. */
#ifndef RDMAI_PLAN_BOX_CUTS_H
#define RDMAI_PLAN_BOX_CUTS_H

#include "plan/box/box.h"

#define SUBGROUPS_MAX 32

/* `size` consecutive pids, in `nsubgroups` of about equal size. */
struct pid_group {
    int first, size, nsubgroups;
};

/* Also for `subgroup` equal to `nsubgroups`, which gives the end of the group. */
static inline int first_pid_of(const struct pid_group *group, int subgroup)
{
    return group->first + (int)((int64_t)group->size * subgroup / group->nsubgroups);
}

struct box_cut {
    int64_t d;    /* the plane's dimension, or -1 to deal the targets out */
    int64_t last; /* the lower side's last position */
};

/* `cuts[i]` lies between subgroups i and i + 1. This chooses them so that the processes get about
 * equal shares of the sample, with few parts on both sides. It returns false if it has no memory.
 */
bool rdmai_choose_cuts(const struct pid_group *group, const struct box_parts *sample,
                       struct box_cut *cuts);

/* Gives a bit for each subgroup that gets the part. */
uint32_t rdmai_subgroups_of(const struct pid_group *group, const struct box_cut *cuts,
                            const struct box_part *part);

/* Raises `corner` to the lowest positions of the subgroup's share of space. */
void rdmai_raise_corner(const struct pid_group *group, const struct box_cut *cuts, int subgroup,
                        int64_t *corner);

/* A number that looks random, and differs for each part and each `purpose`. */
static inline uint64_t hash_part(const struct box_part *part, uint64_t purpose)
{
    return mix_bits(mix_bits(index_pair((size_t)part->pid, part->serial)) + purpose);
}

#endif
