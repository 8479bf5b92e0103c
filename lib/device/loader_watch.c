/* dl_iterate_phdr reports the loader's count as `dlpi_adds`, but takes a lock and costs as much as
 * several puts. So the count is read where it lies, in the loader's own data, which is never
 * unmapped. Its place is found by trial: it is the one word there that follows `dlpi_adds` while a
 * library comes and goes. If there is no such word, as in a static program, every transfer asks the
 * device layer.
 */
#include "device/loader_watch.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

/* A part of the GNU C library that has no state, and that programs do not use. */
#define TRIAL_LIBRARY "libBrokenLocale.so.1"
#define TRIALS_MAX 8

static bool has_count;

struct matches {
    size_t count;
    const volatile uint64_t *last;
};

/* The loader's lock keeps the count still meanwhile. */
static int match_words(struct dl_phdr_info *library, size_t size, void *result)
{
    struct matches *matches = result;
    (void)size;
    if (library->dlpi_addr == 0 || library->dlpi_addr != _r_debug.r_ldbase)
        return 0;
    for (size_t i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
            continue;
        const uintptr_t start = library->dlpi_addr + segment->p_vaddr;
        const volatile uint64_t *word = (const uint64_t *)round_up(start, sizeof *word);
        for (; (uintptr_t)(word + 1) <= start + segment->p_memsz; word++) {
            if (*word == library->dlpi_adds)
                *matches = (struct matches){matches->count + 1, word};
        }
    }
    return 1;
}

/* After an unloading, the number of loaded libraries no longer equals the count. */
static const volatile uint64_t *only_match(void)
{
    struct matches matches = {0};
    void *library = dlopen(TRIAL_LIBRARY, RTLD_LAZY);
    if (library)
        dlclose(library);
    dl_iterate_phdr(match_words, &matches);
    return matches.count == 1 ? matches.last : NULL;
}

static void find_count(void)
{
    const volatile uint64_t *earlier = NULL;
    for (int trial = 0; trial < TRIALS_MAX; trial++) {
        const volatile uint64_t *found = only_match();
        if (found && found == earlier) {
            rdmai_device_stamp_from(found);
            has_count = true;
            return;
        }
        earlier = found;
    }
}

void rdmai_watch_update(struct loader_watch *watch)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (watch->possible)
        return;
    pthread_once(&once, find_count);
    /* The stamp is read first, so that a library which is loaded meanwhile changes it. */
    const uint64_t stamp = current_stamp();
    if (stamp == watch->stamp)
        return;
    watch->possible = rdmai_device_possible();
    watch->stamp = watch->possible || !has_count ? STAMP_NONE : stamp;
}
