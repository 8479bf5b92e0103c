#include "layout/scattered.h"

static ALWAYS_INLINE void get(struct scattered *list, char *element, size_t size)
{
    keep_element(list, element, size);
}

static ALWAYS_INLINE void put(struct scattered *list, char *element, size_t size)
{
    if (list->out)
        keep_element(list, element, size);
    copy_bytes(element, list->value, size);
}

static ALWAYS_INLINE void compare_swap(struct scattered *list, char *element, size_t size)
{
    const bool equal = memcmp(element, list->value, size) == 0;
    keep_element(list, element, size);
    if (equal)
        copy_bytes(element, list->value + size, size);
}

/* The usual sizes are constants in their loops. */
#define DEFINE_LOOP(name, loop)                                                                    \
    void name(struct scattered *list)                                                              \
    {                                                                                              \
        struct scattered copy = *list;                                                             \
        if (copy.size == 8 && is_bare(&copy)) {                                                    \
            ON_BARE_ELEMENTS(copy, element, loop(&copy, element, 8));                              \
        } else if (copy.size == 8) {                                                               \
            ON_ELEMENTS(copy, element, loop(&copy, element, 8));                                   \
        } else if (copy.size == 4) {                                                               \
            ON_ELEMENTS(copy, element, loop(&copy, element, 4));                                   \
        } else {                                                                                   \
            ON_ELEMENTS(copy, element, loop(&copy, element, copy.size));                           \
        }                                                                                          \
        list->at = copy.at;                                                                        \
        list->out = copy.out;                                                                      \
    }

DEFINE_LOOP(rdmai_scattered_get, get)
DEFINE_LOOP(rdmai_scattered_put, put)
DEFINE_LOOP(rdmai_scattered_compare_swap, compare_swap)
