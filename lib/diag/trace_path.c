/* Turns the pattern of RDMA_TRACE into a path. */
#include "diag/trace.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

static bool append(char *path, const char *text, size_t length)
{
    const size_t used = strlen(path);
    if (!fits(used, length, SETTING_PATH_MAX - 1))
        return false;
    memcpy(path + used, text, length);
    path[used + length] = '\0';
    return true;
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
    return append(path, ".", 1) && append(path, rank, strlen(rank)) &&
           append(path, extension, strlen(extension));
}

const char *rdmai_trace_path(char path[SETTING_PATH_MAX], const char *layout, int rank)
{
    char number[16];
    char host[HOST_NAME_MAX + 1] = "";
    snprintf(number, sizeof number, "%d", rank);
    gethostname(host, sizeof host - 1);

    bool has_rank = false;
    bool fitted = true;
    path[0] = '\0';
    for (const char *at = layout; *at && fitted; at++) {
        if (*at != '%' || *++at == '%') {
            fitted = append(path, at, 1);
        } else if (*at == 'p' || *at == 'h') {
            const char *text = *at == 'p' ? number : host;
            fitted = append(path, text, strlen(text));
            has_rank |= *at == 'p';
        } else {
            return "may have only %p (the rank), %h (the host) and %% after a percent sign";
        }
    }
    return fitted && (has_rank || insert_rank(path, number)) ? NULL : "gives too long a path";
}
