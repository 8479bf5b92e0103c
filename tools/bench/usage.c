#include "usage.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

static void read_field(const char *line, const char *name, double *bytes)
{
    if (strncmp(line, name, strlen(name)) == 0)
        *bytes = strtod(line + strlen(name), NULL) * KIB;
}

struct usage usage_now(void)
{
    static const char path[] = "/proc/self/status";
    FILE *file = fopen(path, "re");
    if (!file)
        die(path, "cannot read");
    struct usage usage = {0};
    for (char line[256]; fgets(line, sizeof line, file);) {
        read_field(line, "VmSize:", &usage.mapped);
        read_field(line, "VmRSS:", &usage.resident);
        read_field(line, "VmHWM:", &usage.peak);
    }
    (void)fclose(file);
    return usage;
}

void forget_peak(void)
{
    static const char path[] = "/proc/self/clear_refs";
    FILE *file = fopen(path, "we");
    if (!file)
        die(path, "cannot open");
    const bool written = fputs("5", file) >= 0;
    if (fclose(file) != 0 || !written)
        die(path, "cannot write");
}

void prepare_for_counting(void)
{
    (void)prctl(PR_SET_THP_DISABLE, 1UL, 0UL, 0UL, 0UL);
#ifdef M_MMAP_THRESHOLD
    (void)mallopt(M_MMAP_THRESHOLD, 32 * KIB);
#endif
}
