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

static ALWAYS_INLINE uint64_t offset_at(const struct scattered *list, size_t entries_on)
{
    return (load_word(list->at + entries_on * list->stride) & list->mask) - list->bias;
}

/* Finds the element of the entry `at`. False if its offset is too large. */
static ALWAYS_INLINE bool find_element(const struct scattered *list, char **element)
{
    const uint64_t offset = offset_at(list, 0);
    if (UNLIKELY(offset > list->offset_max))
        return false;
    *element = list->base + offset;
    return true;
}

static ALWAYS_INLINE void pass_entry(struct scattered *list)
{
    list->at += list->stride;
    list->value += list->value_stride;
}

/* Runs the statement that follows for each `element`. */
#define EACH_ELEMENT(list, element)                                                                \
    for (char *(element) = NULL; (list)->at <= (list)->last && find_element(list, &(element));     \
         pass_entry(list))

/* The elements are seldom in the cache, and misses overlap only if they start this many entries
 * early. Entries are taken in groups, which share the test for the end of the list. */
enum { PREFETCHED_ENTRIES = 160, ENTRY_GROUP = 8 };

static ALWAYS_INLINE bool start_group(const struct scattered *list)
{
    if (list->last - list->at < (PREFETCHED_ENTRIES + ENTRY_GROUP) * (ptrdiff_t)list->stride)
        return false;
    const uintptr_t ahead = (uintptr_t)list->at + PREFETCHED_ENTRIES * list->stride + STREAM_AHEAD;
    prefetch_to_read(ahead);
    if (list->stride > sizeof(uint64_t))
        prefetch_to_read(ahead + CACHE_LINE);
    if (list->out)
        prefetch_to_write((uintptr_t)list->out + STREAM_AHEAD);
    return true;
}

/* EACH_ELEMENT for a long list, which must be a local variable. `unrolling` is a pragma for the
 * loop over a group. */
#define IN_GROUPS(unrolling, list, element, statement)                                             \
    for (size_t taken = ENTRY_GROUP; taken == ENTRY_GROUP && start_group(&(list));) {              \
        char *(element) = NULL;                                                                    \
        _Pragma(unrolling) for (taken = 0; taken < ENTRY_GROUP; taken++)                           \
        {                                                                                          \
            prefetch_to_read((uintptr_t)(list).base + offset_at(&(list), PREFETCHED_ENTRIES));     \
            if (!find_element(&(list), &(element)))                                                \
                break;                                                                             \
            statement;                                                                             \
            pass_entry(&(list));                                                                   \
        }                                                                                          \
    }                                                                                              \
    EACH_ELEMENT (&(list), element)                                                                \
    statement

/* Only the shortest loops, those over bare offsets, gain from being unrolled. */
#define ON_ELEMENTS(list, element, statement) IN_GROUPS("GCC unroll 1", list, element, statement)
#define ON_BARE_ELEMENTS(list, element, statement)                                                 \
    IN_GROUPS("GCC unroll 8", list, element, statement)

/* Whether the entries are nothing but offsets of 4 bytes. If so, this makes that a constant. */
static ALWAYS_INLINE bool is_bare(struct scattered *list)
{
    if (list->stride != sizeof(uint32_t))
        return false;
    list->stride = sizeof(uint32_t);
    list->mask = UINT32_MAX;
    list->bias = list->value_stride = 0;
    return true;
}

static ALWAYS_INLINE void keep_element(struct scattered *list, const char *element, size_t size)
{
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
