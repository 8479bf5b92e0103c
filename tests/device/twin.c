/* Twins on the device. Each process draws its own homes, so every pairing of memory meets. */
#include "twin.h"

#include "application.h"

uint64_t model_rounds(uint64_t on_host)
{
    return max_size(on_host / (getenv("TEST_THOROUGH") || getenv("TEST_GPU") ? 4 : 40), 2);
}

struct home home_open(uint64_t seed)
{
    struct home home = {.dice = scramble(scramble(seed) + (uint64_t)me + 1)};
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

char *twin_place(struct twin *twin)
{
    struct home *home = twin->home;
    twin->on_device = twin->size > 0 && (home->kind == HOME_ANYWHERE ? draw(&home->dice, 2)
                                                                     : home->kind == HOME_DEVICE);
    if (twin->on_device && !twin->device) {
        twin->device = app_alloc(APP_DEVICE, twin->size);
        twin->owned = true;
    }
    return twin->on_device ? twin->device : twin->image;
}

void twin_write(struct twin *twin)
{
    if (twin->on_device)
        app_write_slowly(twin->home->stream, twin->device, twin->image, twin->size);
}

static uint64_t digest_of(const struct twin *twin)
{
    uint64_t digest = 0;
    for (size_t at = 0; at < twin->size; at += sizeof digest) {
        uint64_t word = 0;
        memcpy(&word, twin->image + at, min_size(sizeof word, twin->size - at));
        digest = scramble(digest + word + 1);
    }
    return digest;
}

void twin_watch(struct twin *twin)
{
    const size_t i = twin->watches[0] != NULL;
    if (!twin->on_device)
        return;
    EXPECT(!twin->watches[i], "a twin has %d watches at most", TWIN_WATCHES);
    twin->digests[i] = digest_of(twin);
    twin->watches[i] = app_read_slowly(twin->home->stream, twin->device, twin->size);
}

void twin_read(struct twin *twin)
{
    if (!twin->on_device)
        return;
    struct app_reading *reading = app_read_slowly(twin->home->stream, twin->device, twin->size);
    for (size_t i = 0; i < TWIN_WATCHES && twin->watches[i]; i++) {
        app_finish_reading(twin->watches[i], twin->image);
        twin->watches[i] = NULL;
        EXPECT(digest_of(twin) == twin->digests[i], "work queued before the end saw it write");
    }
    app_finish_reading(reading, twin->image);
}

void twin_close(struct twin *twin)
{
    if (twin->owned)
        app_free(APP_DEVICE, twin->device);
}
