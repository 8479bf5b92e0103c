/* A bundle: small messages that follow each other in a batch, as one record with a short head.
 *
 *     | has tag: 1 | size: 7 | [tag: 32] | bytes |  ...
 *
 * A message has a tag only if that differs from the one before, which for the first is 0. In place
 * of an offset, the head has what all of them cost in the inbox. */
#ifndef RDMAI_QUEUE_BUNDLE_H
#define RDMAI_QUEUE_BUNDLE_H

#include "queue/batch.h"
#include "queue/inbox.h"

#define BUNDLED_MAX ((size_t)127)
#define BUNDLED_TAG 128U

/* The last bundle of a batch. All zeros is none. */
struct bundle {
    size_t head_at;
    int tag;
    uint32_t size; /* of its data */
};

/* Adds a message in reserved room, and gives the room for its bytes. */
static ALWAYS_INLINE char *bundle_add(struct bundle *last, struct buffer *batch, size_t size,
                                      int tag)
{
    struct bundle bundle = *last;
    if (UNLIKELY(bundle.size == 0 || bundle.size + 1 + sizeof tag + size > RECORD_SHORT_MAX ||
                 bundle.head_at + WORD + round_up(bundle.size, WORD) != batch->used)) {
        bundle = (struct bundle){.head_at = batch->used};
        store_word(batch->bytes + bundle.head_at, record_word(OPERATION_BUNDLE, 0, 0, 0));
    }
    const bool tagged = tag != bundle.tag;
    const size_t added = 1 + (tagged ? sizeof tag : 0) + size;
    char *head = batch->bytes + bundle.head_at;
    char *at = head + WORD + bundle.size;
    *last = (struct bundle){bundle.head_at, tag, bundle.size + (uint32_t)added};
    batch->used = bundle.head_at + WORD + round_up(bundle.size + added, WORD);
    store_word(head, load_word(head) + ((uint64_t)added << RECORD_SIZE_SHIFT) + message_cost(size));
    *(unsigned char *)at = (unsigned char)(size | (tagged ? BUNDLED_TAG : 0));
    if (tagged)
        memcpy(at + 1, &tag, sizeof tag);
    store_word(at + added, 0); /* the padding */
    return at + added - size;
}

/* Reads the message at `*at` and steps on. `message` holds the one before, or a tag of 0. False at
 * `end`, and before it if the bundle is damaged. */
static ALWAYS_INLINE bool bundle_read(const char **at, const char *end, rdma_message_t *message)
{
    if (*at == end)
        return false;
    const unsigned first = *(const unsigned char *)*at;
    const size_t before = 1 + (first & BUNDLED_TAG ? sizeof message->tag : 0);
    message->size = first & BUNDLED_MAX;
    if (UNLIKELY(message->size == 0 || before + message->size > (size_t)(end - *at)))
        return false;
    if (first & BUNDLED_TAG)
        memcpy(&message->tag, *at + 1, sizeof message->tag);
    message->data = *at + before;
    *at += before + message->size;
    return true;
}

#endif
