/* Libraries that come and go. Each group comes first in its job, before a runtime is loaded. */
#include "context/context.h"

#include "common.h"
#include "support/halo_ring.h"
#include "support/vendor.h"

#include <dlfcn.h>

static uint64_t cell;

static void *must_load(const char *name)
{
    void *library = dlopen(standin_file(name), RTLD_NOW);
    EXPECT(library, "%s", dlerror());
    return library;
}

static void put_from(rdma_t *context, const void *source)
{
    OK(rdma_put(context, source, right, &cell, sizeof cell));
}

static void take_superstep(rdma_t *context)
{
    const uint64_t sent = (uint64_t)me;
    put_from(context, &sent);
    OK(rdma_fence(context));
    ck_assert_uint_eq(cell, (uint64_t)left);
}

/* Unless the MPI has loaded a runtime. */
static void expect_fast_path(void)
{
    ck_assert(rdmai_device_possible() || !stamp_differs(ctx->memtype.all_host_stamp));
}

START_TEST(a_closed_plugin_is_gone_and_puts_stay_fast)
{
    void *plugin = must_load("plugin.so");
    open_context();
    OK(rdma_register_global(ctx, &cell, sizeof cell, NULL));
    for (int turn = 0; turn < 3; turn++) {
        plugin = plugin ? plugin : must_load("plugin.so");
        take_superstep(ctx);
        expect_fast_path();
        dlclose(plugin);
        plugin = dlopen(standin_file("plugin.so"), RTLD_NOW | RTLD_NOLOAD);
        ck_assert_ptr_null(plugin);
        take_superstep(ctx);
        expect_fast_path();
    }
    close_context();
}
END_TEST

GROUP("plugins", SETUP_MPI, &a_closed_plugin_is_gone_and_puts_stay_fast);

/* As many libraries are loaded as before. The second context has a local region, and so remembers a
 * range of plain addresses. */
START_TEST(a_runtime_is_noticed_in_the_place_of_a_plugin)
{
    static char local[8];
    rdma_t *contexts[2] = {ctx, NULL};
    OK(rdma_init(MPI_COMM_WORLD, &contexts[1]));
    OK(rdma_register_local(contexts[1], local, sizeof local, NULL));
    for (size_t i = 0; i < COUNT_OF(contexts); i++)
        OK(rdma_register_global(contexts[i], &cell, sizeof cell, NULL));
    void *plugin = must_load("plugin.so");
    for (size_t i = 0; i < COUNT_OF(contexts); i++)
        take_superstep(contexts[i]);
    dlclose(plugin);
    char *device = app_alloc(APP_DEVICE, SMALL);
    for (size_t i = 0; i < COUNT_OF(contexts); i++) {
        put_key(device, SMALL, 10 * i + (uint64_t)me);
        put_from(contexts[i], device);
        OK(rdma_fence(contexts[i]));
        ck_assert(is_filled(&cell, sizeof cell, 10 * i + (uint64_t)left, 0));
    }
    OK(rdma_finalize(contexts[1]));
    app_free(APP_DEVICE, device);
}
END_TEST

GROUP("late-runtime", SETUP_CONTEXT, &a_runtime_is_noticed_in_the_place_of_a_plugin);

/* The groups that follow find it by its name alone. */
START_TEST(the_application_loads_a_later_hip)
{
    unsetenv("RDMA_DEVICE_LIBRARY");
    must_load("libamdhip64.so.99");
    ck_assert(rdmai_device_possible());
}
END_TEST

GROUP("later-hip", SETUP_MPI, &the_application_loads_a_later_hip);

/* As OpenMP allocates on AMD's GPUs, here on the second. HIP need not be loaded for that. */
START_TEST(memory_from_hsa_has_its_own_bounds_and_device)
{
    char host[SMALL];
    char *array = NULL;
    struct device_allocation found;
    setenv("RDMA_DEVICE_LIBRARY", standin_file("libamdhip64.so.99"), true);
    void *hsa = must_load("hsa.so");
    int (*allocate)(uint64_t, size_t, uint32_t, char **) =
        must_find(hsa, "hsa_amd_memory_pool_allocate");
    int (*release)(void *) = must_find(hsa, "hsa_amd_memory_pool_free");
    ck_assert_int_eq(allocate(1, SMALL, 0, &array), 0);
    fill(standin()->bytes_of(array), SMALL, (uint64_t)me, 0);
    fill(host, SMALL, 10 + (uint64_t)me, 0);
    OK(rdma_register_global(ctx, host, SMALL, NULL));

    OK(rdma_put(ctx, array, right, host, 8));
    OK(rdma_send(ctx, &(uint64_t){0}, right, 8)); /* which takes no device memory */
    REFUSED(rdma_put(ctx, array + 1, right, host, SMALL), RDMA_ERR_RANGE, "device allocation");
    OK(rdma_fence(ctx));
    ck_assert(is_filled(host, 8, (uint64_t)left, 0));
    ck_assert(rdmai_device_classify(array + 9, &found) && found.base == array && found.device == 1);
    ck_assert(!rdmai_device_classify(host, &found));

    app_select(1);
    struct ring ring = ring_open(RING_GRID, APP_DEVICE, false);
    char *const spare = ring.array;
    ring.array = array;
    ring_step(&ring);
    ring.array = spare;
    ring_close(&ring, APP_DEVICE);
    ck_assert_int_eq(release(array), 0);
}
END_TEST

GROUP("hsa", SETUP_CONTEXT, &memory_from_hsa_has_its_own_bounds_and_device);
