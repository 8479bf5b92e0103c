#include "plan/strided/sweeps.h"

/* A box may join one of this many earlier sweeps. */
#define JOINABLE_SWEEPS 81

static bool has_two_boxes(const struct sweep *sweep)
{
    return sweep->to.offset[0] != sweep->to.offset[1];
}

/* Whether the blocks and the innermost levels of `whole` are all that `part` has. */
static bool starts_with(const struct sweep *whole, const struct sweep *part)
{
    const struct layout *to = &whole->to.layout, *from = &whole->from.layout;
    bool equal = to->block == part->to.layout.block && to->levels >= part->to.layout.levels;
    for (size_t d = 0; equal && d < part->to.layout.levels; d++)
        equal = to->level[d].count == part->to.layout.level[d].count &&
                to->level[d].stride == part->to.layout.level[d].stride &&
                from->level[d].stride == part->from.layout.level[d].stride;
    return equal;
}

/* ---- Boxes ---- */

void rdmai_sweeps_settle(struct sweep_builder *builder, struct buffer *list)
{
    builder->list = list;
    builder->settled = BUFFER_COUNT(list, struct sweep);
}

static bool can_join(const struct sweep *sweep, const struct sweep *earlier)
{
    const struct sweep_route *a = &sweep->route, *b = &earlier->route;
    return !has_two_boxes(earlier) && a->to == b->to && a->from == b->from &&
           a->copies == b->copies && a->to_array == b->to_array && a->from_array == b->from_array &&
           a->endpoint == b->endpoint && earlier->to.layout.levels == sweep->to.layout.levels &&
           starts_with(earlier, sweep);
}

static void choose_loop(struct sweep *sweep)
{
    if (sweep->route.copies)
        sweep->copy_loop =
            rdmai_copy_loop(&sweep->to.layout, &sweep->from.layout, 1 + has_two_boxes(sweep));
}

void rdmai_sweeps_add_box(struct sweep_builder *builder, struct sweep_route route, size_t to,
                          const struct layout *to_layout, size_t from,
                          const struct layout *from_layout)
{
    struct sweep sweep = {.route = route,
                          .to = {{to, to}, {.block = to_layout->block}},
                          .from = {{from, from}, {.block = to_layout->block}}};
    for (size_t d = 0; d < to_layout->levels; d++)
        rdmai_layout_append_both(&sweep.to.layout, to_layout->level[d], &sweep.from.layout,
                                 from_layout->level[d]);
    const size_t count = BUFFER_COUNT(builder->list, struct sweep);
    for (size_t i = count - min_size(count - builder->settled, JOINABLE_SWEEPS); i < count; i++) {
        struct sweep *earlier = &BUFFER_ITEMS(builder->list, struct sweep)[i];
        if (can_join(&sweep, earlier)) {
            earlier->to.offset[1] = to;
            earlier->from.offset[1] = from;
            choose_loop(earlier);
            return;
        }
    }
    choose_loop(&sweep);
    builder->failed |= !buffer_append(builder->list, &sweep, sizeof sweep);
}

/* ---- Cells ---- */

/* Level `d` of `end` if `next` were one more step along it. Its count is 0 if that is not so. */
static struct level extended(const struct sweep_end *end, size_t d, const struct sweep_end *next)
{
    const size_t distance = next->offset[0] - end->offset[0];
    if (d == end->layout.levels)
        return (struct level){2, (int64_t)distance};
    const struct level level = end->layout.level[d];
    const bool continues = distance == level.count * (uint64_t)level.stride;
    return (struct level){continues ? level.count + 1 : 0, level.stride};
}

/* Makes `next` the last step of the outermost level of `box`, which may be a new level. */
static bool absorb(struct sweep *box, const struct sweep *next)
{
    const size_t d = next->to.layout.levels;
    if (d == LAYOUT_LEVELS || box->to.layout.levels > d + 1 || !starts_with(box, next))
        return false;
    const struct level to = extended(&box->to, d, &next->to);
    const struct level from = extended(&box->from, d, &next->from);
    if (to.count == 0 || from.count == 0)
        return false;
    box->to.layout.level[d] = to;
    box->from.layout.level[d] = from;
    box->to.layout.levels = box->from.layout.levels = d + 1;
    return true;
}

void rdmai_sweeps_add_cell(struct sweep_builder *builder, size_t to, size_t from, size_t size)
{
    struct buffer *boxes = &builder->boxes;
    if (builder->failed || !buffer_reserve(boxes, sizeof(struct sweep))) {
        builder->failed = true;
        return;
    }
    struct sweep *last = BUFFER_PUSH(boxes, struct sweep);
    last->to.offset[0] = to;
    last->from.offset[0] = from;
    last->to.layout.block = last->from.layout.block = size;
    last->to.layout.levels = last->from.layout.levels = 0;
    for (; boxes->used > sizeof *last && absorb(last - 1, last); last--)
        boxes->used -= sizeof *last;
}

void rdmai_sweeps_flush(struct sweep_builder *builder, struct sweep_route route)
{
    BUFFER_EACH (&builder->boxes, const struct sweep, box)
        rdmai_sweeps_add_box(builder, route, box->to.offset[0], &box->to.layout,
                             box->from.offset[0], &box->from.layout);
    buffer_clear(&builder->boxes);
}

/* ---- An exchange ---- */

static char *start_of(const struct strided_plan *plan, enum sweep_place place, int array,
                      size_t endpoint)
{
    if (place == IN_ARRAY)
        return plan->halo.arrays[array].host;
    return place == IN_OUTBOX ? channel_outbox(&plan->halo.channel, endpoint)
                              : channel_inbox(&plan->halo.channel, endpoint);
}

void rdmai_sweeps_run(const struct strided_plan *plan, enum sweep_list list)
{
    BUFFER_EACH (&plan->reverse.sweeps[list], const struct sweep, sweep) {
        const struct sweep_route *route = &sweep->route;
        char *to = start_of(plan, route->to, route->to_array, route->endpoint);
        const char *from = start_of(plan, route->from, route->from_array, route->endpoint);
        const struct arithmetic how = {plan->arrays[route->to_array].type, plan->halo.op};
        if (to && from)
            copy_boxes(
                route->copies ? sweep->copy_loop : rdmai_accumulate_loop(how), &sweep->to.layout,
                &sweep->from.layout,
                (struct copy_ends){{to + sweep->to.offset[0], to + sweep->to.offset[1]},
                                   {from + sweep->from.offset[0], from + sweep->from.offset[1]}});
    }
}
