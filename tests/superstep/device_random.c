/* The random model on device memory, with slow writers before each fence. */
#include "support/application.h"
#include "support/model.h"

static rdma_stream_t *stream;
static struct {
    void *bytes;
    enum app_memory kind;
} blocks[POOLS];
static bool mixed;

static void *allocate(size_t size, uint64_t *random)
{
    size_t i = 0;
    const enum app_memory kind = mixed ? (enum app_memory)draw(random, APP_PINNED) : APP_DEVICE;
    while (blocks[i].bytes)
        i++;
    blocks[i].kind = app_has(kind) ? kind : APP_DEVICE;
    return blocks[i].bytes = app_alloc(blocks[i].kind, size);
}

static void release(void *bytes)
{
    size_t i = 0;
    while (blocks[i].bytes != bytes)
        i++;
    app_free(blocks[i].kind, bytes);
    blocks[i].bytes = NULL;
}

static void store(void *device, const void *host, size_t size)
{
    app_write_slowly(stream, device, host, size);
}

static void load(void *host, const void *device, size_t size)
{
    app_finish_reading(app_read_slowly(stream, device, size), host);
}

static void run(void)
{
    const struct model_device device = {allocate, release, store, load};
    run_model(&device, getenv("TEST_SOAK") || getenv("TEST_LONG") ? 150 : 20);
}

START_TEST(device_supersteps_match_the_model)
{
    mixed = false;
    stream = NULL;
    run();
}
END_TEST

START_TEST(they_do_on_a_stream_and_in_memory_that_cannot_be_shared)
{
    mixed = true;
    stream = app_stream_open();
    OK(rdma_set_stream(ctx, stream));
    run();
    OK(rdma_set_stream(ctx, NULL));
    app_stream_close(stream);
}
END_TEST

GROUP("device-supersteps", SETUP_CONTEXT, &device_supersteps_match_the_model,
      &they_do_on_a_stream_and_in_memory_that_cannot_be_shared);
