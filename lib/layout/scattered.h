/* Equal elements at offsets that a list gives, and the loops that write and read them. */
#ifndef RDMAI_LAYOUT_SCATTERED_H
#define RDMAI_LAYOUT_SCATTERED_H

#include "util/common.h"

#include <endian.h>

/* Each entry of the list starts with a word, and its element is at `(word & mask) - bias` bytes
 * from `base`. So the list can be offsets of 4 or 8 bytes, or records whose heads differ only in
 * their offsets. A loop stops early at an offset above `offset_max`, and leaves `at` at that entry.
 */
struct scattered {
    char *base;
    size_t size; /* of an element */
    size_t offset_max;
    const char *at;
    const char *last; /* no entry starts after this */
    size_t stride;
    uint64_t mask;
    uint64_t bias;
    const char *value; /* the operand of the entry `at` */
    size_t value_stride;
    char *out; /* if not NULL, where the element goes as it was before; the loop advances it */
};

/* Words are little-endian on every machine, so that a short offset is the start of one. */
static ALWAYS_INLINE uint64_t load_word(const char *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return le64toh(word);
}

static ALWAYS_INLINE void store_word(char *at, uint64_t word)
{
    word = htole64(word);
    memcpy(at, &word, sizeof word);
}

/* Cache misses overlap only if they start this early. */
#define PREFETCHED_ENTRIES 160

static ALWAYS_INLINE uint64_t offset_at(const struct scattered *list, const char *entry)
{
    return (load_word(entry) & list->mask) - list->bias;
}

static ALWAYS_INLINE bool find_element(const struct scattered *list, char **element)
{
    const ptrdiff_t ahead = PREFETCHED_ENTRIES * (ptrdiff_t)list->stride;
    prefetch_to_read((uintptr_t)list->at + (size_t)ahead + STREAM_AHEAD);
    if (LIKELY(list->last - list->at >= ahead))
        prefetch_to_read((uintptr_t)list->base + offset_at(list, list->at + ahead));
    else if (list->at > list->last)
        return false;
    const uint64_t offset = offset_at(list, list->at);
    if (UNLIKELY(offset > list->offset_max))
        return false;
    *element = list->base + offset;
    return true;
}

/* Runs the statement that follows for each `element`. For speed, `list` should be a local copy. */
#define EACH_ELEMENT(list, element)                                                                \
    for (char *(element) = NULL; find_element(list, &(element));                                   \
         (list)->at += (list)->stride, (list)->value += (list)->value_stride)

static ALWAYS_INLINE void keep_element(struct scattered *list, const char *element, size_t size)
{
    prefetch_to_write((uintptr_t)list->out + STREAM_AHEAD);
    copy_bytes(list->out, element, size);
    list->out += size;
}

/* Copies each element to `out`. */
void rdmai_scattered_get(struct scattered *list);

/* Replaces each element by its operand. */
void rdmai_scattered_put(struct scattered *list);

/* Each entry has two operands. An element that equals the first is replaced by the second. */
void rdmai_scattered_compare_swap(struct scattered *list);

#endif
