#include "util/pids.h"

#include <stdio.h>

#define RANGES_MAX 72 /* bytes after which no range is started */

struct pid_list rdmai_list_pids(int nprocs, pid_test_t test, void *data)
{
    char ranges[RANGES_MAX + sizeof ", 2147483647-2147483647"] = "";
    struct pid_list list = {0};
    int listed = 0;
    for (int pid = 0; pid < nprocs; pid++) {
        const int first = pid;
        while (pid < nprocs && test(data, pid))
            pid++;
        list.count += pid - first;
        size_t used = strlen(ranges);
        if (pid == first || used >= RANGES_MAX)
            continue;
        listed = list.count;
        used +=
            (size_t)snprintf(ranges + used, sizeof ranges - used, "%s%d", used ? ", " : "", first);
        if (pid - first > 1)
            snprintf(ranges + used, sizeof ranges - used, "-%d", pid - 1);
    }
    const int length =
        snprintf(list.text, sizeof list.text, "pid%s %s", list.count == 1 ? "" : "s", ranges);
    if (listed < list.count)
        snprintf(list.text + length, sizeof list.text - (size_t)length, " and %d more",
                 list.count - listed);
    return list;
}
