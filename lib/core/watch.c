#include "core/watch.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>

const void *const rdmai_watch_always = &rdmai_watch_always;

static int note_name(struct dl_phdr_info *library, size_t size, void *name)
{
    (void)size;
    snprintf(name, PATH_MAX, "%s", library->dlpi_name);
    return 0;
}

/* The last library cannot be opened if it has just been unloaded, or in a static program. Then the
 * program itself is watched, whose link is set if there is any library at all. */
static void pin_last_library(struct watch *watch)
{
    char name[PATH_MAX] = "";
    struct link_map *entry = NULL;
    dl_iterate_phdr(note_name, name);
    watch->library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    if (!watch->library)
        watch->library = dlopen(NULL, RTLD_LAZY);
    if (watch->library && dlinfo(watch->library, RTLD_DI_LINKMAP, &entry) == 0)
        watch->link = (const void *const volatile *)&entry->l_next;
}

void rdmai_watch_end(struct watch *watch)
{
    if (watch->library)
        dlclose(watch->library);
    watch->library = NULL;
    watch->link = &rdmai_watch_always;
}

void rdmai_watch_update(struct watch *watch)
{
    if (watch->possible || (watch->link && !has_stirred(watch->link)))
        return;
    rdmai_watch_end(watch);
    pin_last_library(watch); /* first, so that a library that comes in between is noticed */
    watch->possible = rdmai_device_possible();
    if (watch->possible)
        rdmai_watch_end(watch);
}
