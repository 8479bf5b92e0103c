/* Tagged messages and their queue. */
#ifndef RDMAI_BSP_MESSAGES_H
#define RDMAI_BSP_MESSAGES_H

#include <rdma.h>
#include <stdbool.h>

struct mailroom {
    size_t received_tag_size;
    size_t sent_tag_size;
    size_t next_tag_size;
    size_t tag_sizes_set; /* calls in this superstep */
    char *head;           /* room to put one together */
    size_t head_capacity;

    bool opened; /* the members below are set only in a superstep that looks at the queue */
    const rdma_message_t *first;
    size_t count;
    size_t payload_bytes;
};

extern __attribute__((visibility("hidden"))) struct mailroom rdmai_bsp_mailroom;

/* To be called after each fence. */
static inline void replace_queue(void)
{
    struct mailroom *room = &rdmai_bsp_mailroom;
    room->received_tag_size = room->sent_tag_size;
    room->sent_tag_size = room->next_tag_size;
    room->tag_sizes_set = 0;
    room->opened = false;
}

#endif
