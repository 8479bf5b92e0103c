/* With TEST_DEVICE, each process chooses host or device memory at random and by itself, so senders
 * and receivers meet in every combination. */
#include "mirror.h"

#include "application.h"

uint64_t model_rounds(uint64_t on_host)
{
    if (!getenv("TEST_DEVICE"))
        return on_host;
    return max_size(on_host / (getenv("TEST_SOAK") || getenv("TEST_LONG") ? 4 : 40), 2);
}

struct home home_open(uint64_t seed)
{
    struct home home = {.dice = scramble(scramble(seed) + (uint64_t)me + 1)};
    if (!getenv("TEST_DEVICE"))
        return home;
    const size_t kind = draw(&home.dice, 8);
    home.kind = kind == 0 ? HOME_HOST : kind < 3 ? HOME_ANYWHERE : HOME_DEVICE;
    home.stream = draw(&home.dice, 3) > 0 ? app_stream_open() : NULL;
    return home;
}

void home_attach(const struct home *home, rdma_halo_t *halo)
{
    OK(rdma_halo_set_stream(halo, home->stream));
}

void home_close(struct home *home)
{
    if (home->stream)
        app_stream_close(home->stream);
}

char *mirror_place(struct mirror *mirror)
{
    struct home *home = mirror->home;
    if (!getenv("TEST_DEVICE"))
        return mirror->image;
    mirror->on_device =
        mirror->size > 0 &&
        (home->kind == HOME_ANYWHERE ? draw(&home->dice, 2) : home->kind == HOME_DEVICE);
    if (mirror->on_device && !mirror->device) {
        mirror->device = app_alloc(APP_DEVICE, mirror->size);
        mirror->owned = true;
    }
    return mirror->on_device ? mirror->device : mirror->image;
}

void mirror_write(struct mirror *mirror)
{
    if (mirror->on_device)
        app_write_slowly(mirror->home->stream, mirror->device, mirror->image, mirror->size);
}

static uint64_t digest_of(const struct mirror *mirror)
{
    uint64_t digest = 0;
    for (size_t at = 0; at < mirror->size; at += sizeof digest) {
        uint64_t word = 0;
        memcpy(&word, mirror->image + at, min_size(sizeof word, mirror->size - at));
        digest = scramble(digest + word + 1);
    }
    return digest;
}

void mirror_watch(struct mirror *mirror)
{
    const size_t i = mirror->watches[0] != NULL;
    if (!mirror->on_device)
        return;
    EXPECT(!mirror->watches[i], "a mirror has %d watches at most", MIRROR_WATCHES);
    mirror->digests[i] = digest_of(mirror);
    mirror->watches[i] = app_read_slowly(mirror->home->stream, mirror->device, mirror->size);
}

void mirror_read(struct mirror *mirror)
{
    if (!mirror->on_device)
        return;
    struct app_reading *reading =
        app_read_slowly(mirror->home->stream, mirror->device, mirror->size);
    for (size_t i = 0; i < MIRROR_WATCHES && mirror->watches[i]; i++) {
        app_finish_reading(mirror->watches[i], mirror->image);
        mirror->watches[i] = NULL;
        EXPECT(digest_of(mirror) == mirror->digests[i], "work queued before the end saw it write");
    }
    app_finish_reading(reading, mirror->image);
}

void mirror_close(struct mirror *mirror)
{
    if (mirror->owned)
        app_free(APP_DEVICE, mirror->device);
}
