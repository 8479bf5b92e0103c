/* Settings, the door that every call passes, devices, and what tests may ask. */
#include "engine.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct engine engine = {.lock = PTHREAD_MUTEX_INITIALIZER};
_Thread_local bool is_application, is_in_callback;
_Thread_local void *made_context;

static const char *const call_names[STANDIN_CALLS] = {
    "other", "init",   "alloc",  "copy",  "launch",  "sync", "export",
    "open",  "module", "create", "order", "release", "query"};

static _Thread_local const char *current_call;
static bool struck;
static _Atomic bool lenient, faulted;
static int process;
static uint64_t random_state;
static enum standin_call always_fails = STANDIN_CALLS, armed;
static long countdown;

static _Noreturn void stop(const char *format, va_list arguments)
{
    char text[512];
    vsnprintf(text, sizeof text, format, arguments);
    fprintf(stderr, "stand-in[%d]: %s: %s\n", engine.rank,
            current_call ? current_call : "queued work", text);
    abort();
}

void violation(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    stop(format, arguments);
}

enum result misuse(enum result result, const char *format, ...)
{
    if (lenient)
        return result;
    va_list arguments;
    va_start(arguments, format);
    stop(format, arguments);
}

static long setting(const char *name, long otherwise, long most)
{
    const char *text = getenv(name);
    if (!text)
        return otherwise;
    char *end;
    const long value = strtol(text, &end, 10);
    if (end == text || *end || value < 0 || value > most)
        violation("%s is '%s', but must be a number from 0 to %ld", name, text, most);
    return value;
}

static size_t choice(const char *name, const char *const *words, size_t count, size_t otherwise)
{
    const char *text = getenv(name);
    if (!text)
        return otherwise;
    for (size_t i = 0; i < count; i++) {
        if (strcmp(text, words[i]) == 0)
            return i;
    }
    violation("%s is '%s', but must be a word such as '%s'", name, text, words[count - 1]);
}

__attribute__((constructor)) static void read_settings(void)
{
    static const char *const schedules[] = {"late", "early", "seeded"};
    current_call = "at the start";
    process = getpid();
    engine.rank =
        (int)setting("OMPI_COMM_WORLD_RANK", setting("PMI_RANK", 0, INT32_MAX), INT32_MAX);
    engine.schedule = choice("STANDIN_SCHEDULE", schedules, COUNT_OF(schedules), LATE);
    engine.devices = (int)setting("STANDIN_DEVICES", 2, DEVICES_MAX);
    engine.ipc = setting("STANDIN_IPC", 1, 1);
    engine.peers = setting("STANDIN_PEERS", 1, 1);
    engine.hip_major = (int)setting("STANDIN_HIP_MAJOR", 0, 99);
    engine.faults_pages = setting("STANDIN_XNACK", 0, 1);
    lenient = setting("STANDIN_LENIENT", 0, 1);
    always_fails = choice("STANDIN_FAIL", call_names, STANDIN_CALLS, STANDIN_CALLS);
    random_state = (uint64_t)setting("STANDIN_SEED", 1, INT32_MAX) << 32 | (uint64_t)engine.rank;

    char name[256] = "";
    gethostname(name, sizeof name - 1);
    for (const char *letter = name; *letter; letter++)
        engine.host = (engine.host ^ (unsigned char)*letter) * 0x100000001b3U;
    current_call = NULL;
}

__attribute__((destructor)) static void report_leaks(void)
{
    static const char *const names[STANDIN_OBJECTS] = {
        "device allocations", "pinned allocations", "IPC mappings", "streams", "events", "modules",
        "retained contexts",  "pushed contexts"};
    if (getpid() != process || faulted || !setting("STANDIN_LEAKS", 1, 1))
        return;
    bool leaked = false;
    for (size_t kind = 0; kind < STANDIN_OBJECTS; kind++) {
        if (engine.counters.live[kind] == 0)
            continue;
        fprintf(stderr, "stand-in[%d]: leaked %s: %ld\n", engine.rank, names[kind],
                engine.counters.live[kind]);
        leaked = true;
    }
    if (leaked) {
        fflush(NULL);
        _exit(EXIT_FAILURE);
    }
}

static enum result failure_of(enum standin_call kind)
{
    if (kind == STANDIN_INIT)
        return engine.devices > 0 ? INJECTED : NO_DEVICES;
    if (kind == STANDIN_ALLOC)
        return NO_MEMORY;
    return kind == STANDIN_MODULE ? BAD_IMAGE : INJECTED;
}

enum result enter(const char *call, enum standin_call kind)
{
    if (is_in_callback)
        violation("a host function may not call %s", call);
    pthread_mutex_lock(&engine.lock);
    current_call = call;
    counters()->calls[kind]++;
    counters()->all_calls++;
    if (!is_application && kind == armed && countdown > 0 && --countdown == 0) {
        struck = true;
        return failure_of(kind);
    }
    if (!is_application && kind == always_fails)
        return failure_of(kind);
    if ((kind == STANDIN_INIT || engine.starts_itself) && !engine.started) {
        if (engine.devices == 0)
            return NO_DEVICES;
        start_memory();
        engine.started = true;
    }
    if (!engine.started)
        return NO_INIT;
    const bool uses_device = kind != STANDIN_OTHER && kind != STANDIN_QUERY && kind != STANDIN_INIT;
    return faulted && uses_device ? FAULTED : DONE;
}

enum result leave(enum result result)
{
    current_call = NULL;
    pthread_mutex_unlock(&engine.lock);
    return result;
}

const char *result_text(enum result result)
{
    static const char *const texts[RESULTS] = {
        [DONE] = "no error",
        [NOT_READY] = "stand-in: not ready",
        [NO_MEMORY] = "stand-in: out of memory",
        [NO_DEVICES] = "stand-in: there is no device",
        [BAD_IMAGE] = "stand-in: the module does not load",
        [NOT_SUPPORTED] = "stand-in: not supported",
        [FAULTED] = "stand-in: an illegal address was met",
        [INJECTED] = "stand-in: injected failure",
    };
    return texts[result] ? texts[result] : "stand-in: refused";
}

struct standin_counters *counters(void)
{
    static struct standin_counters ignored;
    return is_application ? &ignored : &engine.counters;
}

bool note_made(enum standin_object kind)
{
    counters()->live[kind]++;
    return !is_application;
}

void note_gone(enum standin_object kind, bool counted)
{
    engine.counters.live[kind] -= counted;
}

void *engine_allocate(size_t size)
{
    void *bytes = calloc(1, size);
    if (!bytes)
        violation("the stand-in itself is out of memory");
    return bytes;
}

uint64_t engine_draw(uint64_t bound)
{
    uint64_t x = random_state += 0x9e3779b97f4a7c15U;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9U;
    return (x ^ x >> 27) % bound;
}

void start_thread(void *(*body)(void *), void *argument)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, body, argument) != 0)
        violation("the stand-in cannot start a thread");
    pthread_detach(thread);
}

enum result need_context(int device)
{
    return device == NO_DEVICE ? misuse(BAD_CONTEXT, "no context is current") : DONE;
}

enum result need_current(int device)
{
    return device == NO_DEVICE ? BAD_CONTEXT : DONE;
}

enum result priority_range(int *least, int *greatest)
{
    if (least)
        *least = 0;
    if (greatest)
        *greatest = -5;
    return DONE;
}

enum result check_ordinal(int device)
{
    return device >= 0 && device < engine.devices ? DONE : BAD_DEVICE;
}

/* With the device chosen by rank, ranks 0 and 1 share one of two, and rank 2 has the other. So
 * neither equal nor different ordinals say anything about the devices. */
int physical_device(int device)
{
    return (device + (engine.rank + 1) / 2) % engine.devices;
}

enum result device_name(char *name, int size, int device)
{
    STEP(check_ordinal(device));
    snprintf(name, (size_t)size, "Stand-in device %d", physical_device(device));
    return DONE;
}

static struct standin_counters count(void)
{
    pthread_mutex_lock(&engine.lock);
    const struct standin_counters now = engine.counters;
    pthread_mutex_unlock(&engine.lock);
    return now;
}

static bool fail_nth(enum standin_call kind, long nth)
{
    pthread_mutex_lock(&engine.lock);
    const bool had_struck = struck;
    armed = kind;
    countdown = nth;
    struck = false;
    pthread_mutex_unlock(&engine.lock);
    return had_struck;
}

static void fault(void)
{
    faulted = true;
}

static bool as_application(bool on)
{
    const bool was = is_application;
    is_application = on;
    return was;
}

static void be_lenient(bool on)
{
    lenient = on;
}

static void set_quirks(unsigned quirks)
{
    engine.quirks = quirks;
}

static void *bytes_of(const void *address)
{
    pthread_mutex_lock(&engine.lock);
    const struct block *block = find_block(address);
    void *bytes = block ? block->bytes + ((char *)address - block->address) : (void *)address;
    pthread_mutex_unlock(&engine.lock);
    return bytes;
}

EXPORTED const struct standin_control standin_control = {
    count, fail_nth, fault, as_application, be_lenient, bytes_of, start_log, end_log, set_quirks};
