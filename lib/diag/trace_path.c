/* Turns the pattern of RDMA_TRACE into a path. */
#include "diag/trace.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

static bool append(char *path, const char *text)
{
    const size_t used = strlen(path), room = SETTING_PATH_MAX - used;
    return (size_t)snprintf(path + used, room, "%s", text) < room;
}

/* Where the extension of the file's own name starts, or the end. */
static char *extension_of(char *path)
{
    char *slash = strrchr(path, '/');
    char *name = slash ? slash + 1 : path;
    char *dot = strrchr(name, '.');
    return dot && dot > name ? dot : name + strlen(name);
}

static bool insert_rank(char *path, const char *rank)
{
    char extension[SETTING_PATH_MAX];
    char *at = extension_of(path);
    memcpy(extension, at, strlen(at) + 1);
    *at = '\0';
    return append(path, ".") && append(path, rank) && append(path, extension);
}

const char *rdmai_trace_path(char path[SETTING_PATH_MAX], const char *pattern, int rank)
{
    char number[16];
    char host[HOST_NAME_MAX + 1] = "";
    snprintf(number, sizeof number, "%d", rank);
    gethostname(host, sizeof host - 1);

    bool has_rank = false;
    bool fitted = true;
    path[0] = '\0';
    for (const char *at = pattern; *at && fitted; at++) {
        if (*at != '%' || *++at == '%') {
            fitted = append(path, (char[]){*at, 0});
        } else if (*at == 'p' || *at == 'h') {
            fitted = append(path, *at == 'p' ? number : host);
            has_rank |= *at == 'p';
        } else {
            return "may have only %p (the rank), %h (the host) and %% after a percent sign";
        }
    }
    return fitted && (has_rank || insert_rank(path, number)) ? NULL : "gives too long a path";
}
