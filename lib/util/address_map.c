#include "util/address_map.h"

/* A piece runs to the start of the next. The first starts at 0. Its winner is the latest span that
 * contains it, and differs from its neighbours'. */
struct map_piece {
    uintptr_t start;
    struct span *winner;
};

static struct map_piece *pieces_of(const struct address_map *map)
{
    return BUFFER_ITEMS(&map->pieces, struct map_piece);
}

static size_t count_of(const struct address_map *map)
{
    return BUFFER_COUNT(&map->pieces, struct map_piece);
}

static size_t index_of(const struct address_map *map, uintptr_t address)
{
    const struct map_piece *first = pieces_of(map);
    for (size_t count = count_of(map); count > 1; count -= count / 2)
        first += first[count / 2].start <= address ? count / 2 : 0;
    return (size_t)(first - pieces_of(map));
}

/* Programs often go through their regions in order: the next one is at most two pieces on. */
static size_t index_near_hit(const struct address_map *map, uintptr_t address)
{
    const struct map_piece *pieces = pieces_of(map);
    const size_t last = map->hit.index;
    if (last + 3 < count_of(map) && pieces[last + 1].start <= address &&
        address < pieces[last + 3].start)
        return last + 1 + (pieces[last + 2].start <= address);
    return index_of(map, address);
}

static void write_pieces(struct address_map *map)
{
    for (uintptr_t address = 0; address < UINTPTR_MAX;) {
        const struct territory found = rdmai_intervals_find(&map->tree, address);
        *BUFFER_PUSH(&map->pieces, struct map_piece) = (struct map_piece){address, found.winner};
        address = found.end;
    }
}

static struct territory look_up(struct address_map *map, uintptr_t address)
{
    if (UNLIKELY(count_of(map) == 0)) {
        if (map->spans == 0 || map->lookups++ <= map->spans)
            return rdmai_intervals_find(&map->tree, address);
        write_pieces(map);
    }
    const size_t index = map->hit.index = index_near_hit(map, address);
    const struct map_piece *piece = pieces_of(map) + index;
    return (struct territory){
        piece->start, index + 1 < count_of(map) ? piece[1].start : UINTPTR_MAX, piece->winner};
}

struct span *rdmai_map_search(struct address_map *map, uintptr_t address)
{
    const struct territory found = look_up(map, address);
    map->hit.start = found.start;
    map->hit.length = found.end - found.start;
    map->hit.winner = found.winner;
    return found.winner;
}

bool rdmai_map_reserve(struct address_map *map)
{
    /* Every piece but the first starts at an end of some span. */
    const size_t most = 2 * (map->spans + 1) + 1;
    return buffer_reserve(&map->pieces, most * sizeof(struct map_piece) - map->pieces.used);
}

static void forget_answers(struct address_map *map)
{
    map->hit.length = 0;
    map->pieces.used = 0;
    map->lookups = 0;
}

void rdmai_map_add(struct address_map *map, struct span *span)
{
    if (span->start == span->end)
        return;
    rdmai_intervals_add(&map->tree, span);
    map->spans++;
    forget_answers(map);
}

void rdmai_map_remove(struct address_map *map, struct span *span)
{
    if (span->start == span->end)
        return;
    rdmai_intervals_remove(&map->tree, span);
    map->spans--;
    forget_answers(map);
}

bool rdmai_map_view(struct address_map *view, const struct address_map *map)
{
    view->tree = map->tree;
    view->spans = map->spans;
    forget_answers(view);
    return view->spans == 0 || rdmai_map_reserve(view);
}

struct span *rdmai_map_other(const struct address_map *map, uintptr_t start, uintptr_t end,
                             const struct span *except)
{
    while (start < end) {
        const struct territory found = rdmai_intervals_find(&map->tree, start);
        if (found.winner && found.winner != except)
            return found.winner;
        start = found.end;
    }
    return NULL;
}

void rdmai_map_free(struct address_map *map)
{
    rdmai_buffer_free(&map->pieces);
}
