#include "layout/scattered.h"

static ALWAYS_INLINE void get(struct scattered *list, size_t size)
{
    EACH_ELEMENT (list, element)
        keep_element(list, element, size);
}

static ALWAYS_INLINE void put(struct scattered *list, size_t size)
{
    EACH_ELEMENT (list, element) {
        if (list->out)
            keep_element(list, element, size);
        copy_bytes(element, list->value, size);
    }
}

static ALWAYS_INLINE void compare_swap(struct scattered *list, size_t size)
{
    EACH_ELEMENT (list, element) {
        const char *winner = memcmp(element, list->value, size) == 0 ? list->value + size : NULL;
        keep_element(list, element, size);
        if (winner)
            copy_bytes(element, winner, size);
    }
}

/* The usual sizes are constants in their loops. */
#define DEFINE_LOOP(name, loop)                                                                    \
    void name(struct scattered *list)                                                              \
    {                                                                                              \
        struct scattered copy = *list;                                                             \
        if (copy.size == 8)                                                                        \
            loop(&copy, 8);                                                                        \
        else if (copy.size == 4)                                                                   \
            loop(&copy, 4);                                                                        \
        else                                                                                       \
            loop(&copy, copy.size);                                                                \
        list->at = copy.at;                                                                        \
        list->out = copy.out;                                                                      \
    }

DEFINE_LOOP(rdmai_scattered_get, get)
DEFINE_LOOP(rdmai_scattered_put, put)
DEFINE_LOOP(rdmai_scattered_compare_swap, compare_swap)
