#include "core/address_map.h"

/* Runs to the start of the next. The first starts at 0, and neighbours have different winners. */
struct piece {
    uintptr_t start;
    struct span *winner;
};

static struct piece *pieces_of(const struct address_map *map)
{
    return BUFFER_ITEMS(&map->pieces, struct piece);
}

static size_t count_of(const struct address_map *map)
{
    return BUFFER_COUNT(&map->pieces, struct piece);
}

static size_t index_of(const struct address_map *map, uintptr_t address)
{
    const struct piece *first = pieces_of(map);
    for (size_t count = count_of(map); count > 1; count -= count / 2)
        first += first[count / 2].start <= address ? count / 2 : 0;
    return (size_t)(first - pieces_of(map));
}

/* Programs often go through their regions in order: the next one is at most two pieces on. */
static size_t index_near_hit(const struct address_map *map, uintptr_t address)
{
    const struct piece *pieces = pieces_of(map);
    const size_t last = map->hit.index;
    if (last + 3 < count_of(map) && pieces[last + 1].start <= address &&
        address < pieces[last + 3].start)
        return last + 1 + (pieces[last + 2].start <= address);
    return index_of(map, address);
}

struct span *rdmai_map_search(struct address_map *map, uintptr_t address)
{
    struct piece piece = {0, NULL};
    uintptr_t end = UINTPTR_MAX;
    if (map->spans > 0) {
        map->hit.index = index_near_hit(map, address);
        piece = pieces_of(map)[map->hit.index];
        if (map->hit.index + 1 < count_of(map))
            end = pieces_of(map)[map->hit.index + 1].start;
    }
    map->hit.start = piece.start;
    map->hit.length = end - piece.start;
    map->hit.winner = piece.winner;
    return piece.winner;
}

bool rdmai_map_reserve(struct address_map *map)
{
    /* Every piece but the first starts at an end of some span. */
    const size_t most = 2 * (map->spans + 1) + 1;
    if (!buffer_reserve(&map->pieces, most * sizeof(struct piece) - map->pieces.used))
        return false;
    if (count_of(map) == 0)
        *BUFFER_PUSH(&map->pieces, struct piece) = (struct piece){0, NULL};
    return true;
}

/* Makes a piece start at `address`, and gives its index. */
static size_t split(struct address_map *map, uintptr_t address)
{
    struct piece *pieces = pieces_of(map);
    const size_t at = index_of(map, address);
    if (pieces[at].start == address)
        return at;
    memmove(&pieces[at + 1], &pieces[at], (count_of(map) - at) * sizeof *pieces);
    pieces[at + 1].start = address;
    map->pieces.used += sizeof *pieces;
    return at + 1;
}

/* Merges each piece from `first` to `last` into its predecessor if they have the same winner. */
static void merge(struct address_map *map, size_t first, size_t last)
{
    struct piece *pieces = pieces_of(map);
    size_t kept = max_size(first, 1);
    for (size_t i = kept; i <= last; i++) {
        if (pieces[i].winner != pieces[kept - 1].winner)
            pieces[kept++] = pieces[i];
    }
    if (kept <= last)
        memmove(&pieces[kept], &pieces[last + 1], (count_of(map) - last - 1) * sizeof *pieces);
    map->pieces.used -= (last + 1 - kept) * sizeof *pieces;
}

/* From `start` to `end`, lets `winner` win wherever `loser` does, or everywhere if they are equal.
 */
static void paint(struct address_map *map, uintptr_t start, uintptr_t end, struct span *winner,
                  const struct span *loser)
{
    const size_t first = split(map, start);
    const size_t last = split(map, end);
    for (struct piece *piece = pieces_of(map) + first; piece < pieces_of(map) + last; piece++) {
        if (loser == winner || piece->winner == loser)
            piece->winner = winner;
    }
    merge(map, first, last);
    map->hit.length = 0;
}

void rdmai_map_add(struct address_map *map, struct span *span)
{
    if (span->start == span->end)
        return;
    span->hides = rdmai_map_other(map, span->start, span->end, span) != NULL;
    span->older = map->latest;
    span->newer = NULL;
    if (map->latest)
        map->latest->newer = span;
    map->latest = span;
    map->spans++;
    paint(map, span->start, span->end, span, span);
}

void rdmai_map_remove(struct address_map *map, struct span *span)
{
    if (span->start == span->end)
        return;
    for (struct span *older = span->older; span->hides && older; older = older->older) {
        const uintptr_t start = max_size(older->start, span->start);
        const uintptr_t end = min_size(older->end, span->end);
        if (start < end)
            paint(map, start, end, older, span);
        if (start == span->start && end == span->end)
            break;
    }
    paint(map, span->start, span->end, NULL, span);

    *(span->newer ? &span->newer->older : &map->latest) = span->older;
    if (span->older)
        span->older->newer = span->newer;
    map->spans--;
}

struct span *rdmai_map_other(const struct address_map *map, uintptr_t start, uintptr_t end,
                             const struct span *except)
{
    if (map->spans == 0 || start == end)
        return NULL;
    const struct piece *pieces = pieces_of(map);
    for (size_t i = index_of(map, start); i < count_of(map) && pieces[i].start < end; i++) {
        if (pieces[i].winner && pieces[i].winner != except)
            return pieces[i].winner;
    }
    return NULL;
}

void rdmai_map_free(struct address_map *map)
{
    rdmai_buffer_free(&map->pieces);
}
