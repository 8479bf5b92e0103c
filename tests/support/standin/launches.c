/* Modules, kernels and host functions. A kernel's threads run one by one, in an order that depends
 * on the schedule, and each of their accesses is checked. */
#include "engine.h"

#include "layout/kernel.h"

#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>

#define GROUP_MAX 1024
#define EXTRA_POINTER ((void *)1)
#define EXTRA_SIZE ((void *)2)

struct function {
    struct module *module;
    const struct kernel *kernel; /* NULL if the module's text lacks it */
};

struct module {
    struct module *next;
    int device;
    void *context;
    bool counted;
    long queued;
    size_t count;
    struct function functions[];
};

struct launch {
    struct op op;
    const struct function *function;
    uint64_t threads;
    uint64_t newest_block; /* when it was queued */
    struct standin_accesses *accesses;
    struct kernel_arguments arguments;
};

struct callback {
    struct op op;
    void (*function)(void *);
    void *argument;
};

static struct module *modules;
static const struct launch *running;
static const struct block *reached[2]; /* the blocks that it touched last */

static bool defines(const char *text, const char *entry, const char *name)
{
    char wanted[256];
    const size_t length = (size_t)snprintf(wanted, sizeof wanted, "%s%s", entry, name);
    for (const char *at = text; (at = strstr(at, wanted)); at += length) {
        if (at[length] == '(' || at[length] == ')')
            return true;
    }
    return false;
}

enum result load_module(void **handle, const char *text, const char *entry, int device)
{
    STEP(need_context(device));
    if (text && !strstr(text, entry))
        return BAD_IMAGE;
    size_t count = 0;
    while (kernels[count].name)
        count++;
    struct module *module = engine_allocate(sizeof *module + count * sizeof(struct function));
    *module = (struct module){
        .next = modules, .device = device, .counted = note_made(STANDIN_CODE), .count = count};
    module->context = made_context;
    for (size_t i = 0; i < count; i++) {
        const bool present = !text || defines(text, entry, kernels[i].name);
        module->functions[i] = (struct function){module, present ? &kernels[i] : NULL};
    }
    *handle = modules = module;
    return DONE;
}

static struct module **find_link(const void *handle)
{
    for (struct module **link = &modules; *link; link = &(*link)->next) {
        if (*link == handle)
            return link;
    }
    violation("%p is no module, or it was unloaded", handle);
}

enum result unload_module(void *handle)
{
    struct module **link = find_link(handle), *module = *link;
    if (module->queued > 0)
        violation("a kernel of this module is still queued");
    note_gone(STANDIN_CODE, module->counted);
    *link = module->next;
    free(module);
    return DONE;
}

enum result find_kernel(void **function, void *handle, const char *name)
{
    struct module *module = *find_link(handle);
    for (size_t i = 0; i < module->count; i++) {
        if (module->functions[i].kernel && strcmp(kernels[i].name, name) == 0)
            return ANSWER(function, &module->functions[i]);
    }
    return NOT_FOUND;
}

static const struct block *check_access(const char *address, size_t size)
{
    const char *name = running->function->kernel->name;
    const int device = running->function->module->device;
    const struct block *block = find_block(address);
    if (!block || !has_bytes(block, address, size))
        violation("%s touches %zu bytes at %p, outside every allocation", name, size, address);
    if (block->id > running->newest_block)
        violation("%s touches %p, which was allocated after its launch", name, address);
    if (block->bytes != block->address && block->device != device)
        violation("%s touches %p, which is on another device", name, address);
    check_not_stale(block);
    return block;
}

static char *bytes_in(const struct block *block, uint64_t address, uint64_t size)
{
    char *bytes = block->bytes + (address - (uintptr_t)block->address);
    if (running->op.entry.order)
        log_access(block, bytes, size);
    return bytes;
}

static char *reach(uint64_t address, uint64_t size)
{
    for (size_t i = 0; i < COUNT_OF(reached); i++) {
        const struct block *block = reached[i];
        if (block && fits(address - (uintptr_t)block->address, size, block->size))
            return bytes_in(block, address, size);
    }
    reached[1] = reached[0];
    reached[0] = check_access((const char *)address, size);
    return bytes_in(reached[0], address, size);
}

static void perform_launch(struct op *op)
{
    running = (struct launch *)op;
    kernel_accesses = running->accesses;
    reached[0] = reached[1] = NULL;
    const uint64_t count = running->threads;
    const bool backwards = engine.schedule == SEEDED ? engine_draw(2) : engine.schedule == LATE;
    fenv_t state;
    fegetenv(&state);
    fesetenv(FE_DFL_ENV); /* a GPU does not trap, or take its rounding from the host */
    for (uint64_t i = 0; i < count; i++) {
        const struct kernel_thread thread = {backwards ? count - 1 - i : i, count, reach};
        running->function->kernel->run(running->arguments, &thread);
        log_changes(op);
    }
    fesetenv(&state);
    running->function->module->queued--;
}

static const struct function *find_function(const void *handle)
{
    for (const struct module *module = modules; module; module = module->next) {
        if ((uintptr_t)handle - (uintptr_t)module->functions <
            module->count * sizeof(struct function))
            return handle;
    }
    violation("%p is no kernel, or its module was unloaded", handle);
}

static const void *parameter_in(void **parameters, void **extra)
{
    if (parameters)
        return extra ? NULL : parameters[0];
    const bool whole = extra && extra[0] == EXTRA_POINTER && extra[2] == EXTRA_SIZE &&
                       *(size_t *)extra[3] == sizeof(struct kernel_arguments);
    return whole ? extra[1] : NULL;
}

enum result launch_kernel(void *function, struct launch_shape shape, void **parameters,
                          void **extra, void *stream_handle, int device)
{
    const struct function *found = find_function(function);
    const void *parameter = parameter_in(parameters, extra);
    struct stream *stream;
    STEP(need_current(device));
    STEP(find_stream(&stream, stream_handle, device));
    if (found->module->device != device_of(stream) ||
        found->module->context != made_context_of(stream))
        return misuse(BAD_HANDLE, "the kernel and the stream must be of one context");
    if (device_of(stream) != device || made_context_of(stream) != made_context)
        return BAD_HANDLE;
    if (shape.grid[0] == 0 || shape.grid[0] > INT32_MAX || shape.group[0] == 0 ||
        shape.group[0] > GROUP_MAX || !parameter)
        return misuse(BAD_VALUE, "a bad launch: %u groups of %u", shape.grid[0], shape.group[0]);
    if (shape.grid[1] * shape.grid[2] * shape.group[1] * shape.group[2] != 1 || shape.shared_bytes)
        violation("the kernels have one dimension and no shared memory");

    struct launch *launch = engine_allocate(sizeof *launch);
    launch->op.perform = perform_launch;
    launch->function = found;
    launch->threads = (uint64_t)shape.grid[0] * shape.group[0];
    launch->newest_block = newest_block;
    launch->accesses = &counters()->accesses;
    memcpy(&launch->arguments, parameter, sizeof launch->arguments);
    found->module->queued++;
    counters()->launches++;
    enqueue(stream, &launch->op);
    return DONE;
}

static void perform_callback(struct op *op)
{
    const struct callback *callback = (struct callback *)op;
    is_in_callback = true;
    callback->function(callback->argument);
    is_in_callback = false;
}

enum result launch_on_host(void (*function)(void *), void *argument, void *stream_handle,
                           int device)
{
    struct stream *stream;
    STEP(find_stream(&stream, stream_handle, device));
    struct callback *callback = engine_allocate(sizeof *callback);
    *callback =
        (struct callback){{.perform = perform_callback, .on_own_thread = true}, function, argument};
    enqueue(stream, &callback->op);
    return DONE;
}
