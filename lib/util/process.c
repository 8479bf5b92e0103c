#include "util/process.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>

/* Linux gives the first user namespace this inode. Capabilities in any other lift no limit. */
#define FIRST_USER_NAMESPACE 0xEFFFFFFDU

#define LINE_ROOM 4096

/* Bits of an entry of /proc/self/pagemap. */
#define PAGEMAP_PRESENT 63
#define PAGEMAP_FILE 61

static void read_text(int file, char *text, size_t room)
{
    const ssize_t length = pread(file, text, room - 1, 0);
    text[length > 0 ? length : 0] = '\0';
}

static uint64_t number_after(const char *text, const char *label, int base)
{
    const char *at = strstr(text, label);
    return at ? strtoull(at + strlen(label), NULL, base) : 0;
}

static bool is_in_first_namespace(void)
{
    struct stat facts;
    return stat("/proc/self/ns/user", &facts) != 0 || facts.st_ino == FIRST_USER_NAMESPACE;
}

struct process_status rdmai_process_status(void)
{
    char text[16 * KIB];
    const int file = open("/proc/thread-self/status", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return (struct process_status){0};
    read_text(file, text, sizeof text);
    close(file);
    const size_t filters = number_after(text, "\nSeccomp_filters:", 10);
    return (struct process_status){
        .pinned = number_after(text, "\nVmPin:", 10) * KIB,
        .may_lock_any =
            number_after(text, "\nCapEff:", 16) >> CAP_IPC_LOCK & 1 && is_in_first_namespace(),
        .filters = filters > 0 ? filters : number_after(text, "\nSeccomp:", 10) != 0};
}

/* Drops what does not fit of a line. */
static bool read_line(FILE *file, char line[LINE_ROOM])
{
    if (!fgets(line, LINE_ROOM, file))
        return false;
    for (int last = strchr(line, '\n') ? '\n' : 0; last != '\n' && last != EOF;)
        last = getc(file);
    return true;
}

/* Fields are counted from 0, and have one space between them. */
static const char *field(const char *line, int index)
{
    for (; index > 0 && strchr(line, ' '); index--)
        line = strchr(line, ' ') + 1;
    return line;
}

/* From "major:minor". */
static uint64_t device_number(const char *text, int base)
{
    char *rest = NULL;
    const uint64_t major = strtoull(text, &rest, base);
    return major << 32 | (*rest ? strtoull(rest + 1, NULL, base) : 0);
}

/* Anonymous shared memory lies on file systems of the kernel's own, which are mounted nowhere. */
static bool is_memory(uint64_t device)
{
    FILE *mounts = device >> 32 ? NULL : fopen("/proc/self/mountinfo", "re");
    if (!mounts)
        return false;
    bool memory = true;
    for (char line[LINE_ROOM]; read_line(mounts, line);) {
        if (device_number(field(line, 2), 10) == device)
            memory = strstr(line, " - tmpfs ") || strstr(line, " - hugetlbfs ");
    }
    fclose(mounts);
    return memory;
}

void rdmai_each_mapping(uintptr_t start, size_t size,
                        bool (*visit)(void *data, const struct memory_mapping *), void *data)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return;
    uint64_t memory_device = 0; /* the last that was found to be one */
    for (char line[LINE_ROOM]; read_line(maps, line);) {
        struct memory_mapping mapping = {.start = strtoull(line, NULL, 16),
                                         .end = number_after(line, "-", 16)};
        if (mapping.end <= start)
            continue;
        const char *rights = field(line, 1);
        const uint64_t device = device_number(field(line, 3), 16);
        mapping.writable = strncmp(rights, "rw", 2) == 0;
        mapping.has_file = device != 0;
        if (rights[3] == 's' && device != memory_device) {
            mapping.written_back = !is_memory(device);
            memory_device = mapping.written_back ? memory_device : device;
        }
        if (mapping.start >= start + size || !visit(data, &mapping))
            break;
    }
    fclose(maps);
}

struct mappings_watch rdmai_mappings_watch(void)
{
    return (struct mappings_watch){open("/proc/self/statm", O_RDONLY | O_CLOEXEC),
                                   open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC)};
}

void rdmai_mappings_unwatch(struct mappings_watch watch)
{
    if (watch.sizes >= 0)
        close(watch.sizes);
    if (watch.pages >= 0)
        close(watch.pages);
}

/* All pages, less the private ones that can be written. */
size_t rdmai_mappings_mark(struct mappings_watch watch)
{
    char text[160];
    read_text(watch.sizes, text, sizeof text);
    return strtoull(text, NULL, 10) - strtoull(field(text, 5), NULL, 10);
}

enum page_kind rdmai_page_kind(struct mappings_watch watch, uintptr_t address)
{
    uint64_t entry = 0;
    const off_t at = (off_t)(address / page_size() * sizeof entry);
    if (pread(watch.pages, &entry, sizeof entry, at) < 0 || !(entry >> PAGEMAP_PRESENT))
        return PAGE_UNKNOWN;
    return entry >> PAGEMAP_FILE & 1 ? PAGE_OF_FILE : PAGE_PRIVATE;
}

long rdmai_page_faults(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt + usage.ru_majflt;
}
