/* Tagged messages and their queue. */
#ifndef RDMAI_BSP_MESSAGES_H
#define RDMAI_BSP_MESSAGES_H

#include <rdma.h>
#include <stdbool.h>

struct messaging {
    size_t received_tag_size;
    size_t sent_tag_size;
    size_t next_tag_size;
    size_t tag_sizes_set; /* calls in this superstep */
    char *head;           /* a buffer in which bsp_send assembles a message's head */
    size_t head_capacity;

    bool opened; /* the members below are set only in a superstep that looks at the queue */
    const rdma_message_t *first;
    size_t count;
    size_t payload_bytes;
};

extern __attribute__((visibility("hidden"))) struct messaging rdmai_bsp_messaging;

/* To be called after each fence. */
static inline void replace_queue(void)
{
    struct messaging *state = &rdmai_bsp_messaging;
    state->received_tag_size = state->sent_tag_size;
    state->sent_tag_size = state->next_tag_size;
    state->tag_sizes_set = 0;
    state->opened = false;
}

#endif
