/* The environment variables. Nothing else in the library reads their values. */
#ifndef RDMAI_UTIL_SETTINGS_H
#define RDMAI_UTIL_SETTINGS_H

#include "util/common.h"

enum setting {
    SETTING_TRANSPORT,
    SETTING_TIMEOUT,
    SETTING_ON_ERROR,
    SETTING_SINGLE_COPY,
    SETTING_DENSE_MAX,
    SETTING_PROGRESS,
    SETTING_DEVICE_BACKEND,
    SETTING_DEVICE_LIBRARY,
    SETTING_DEVICE_IPC,
    SETTING_DEVICE_MPI,
    SETTING_CHECK,
    SETTING_STATS,
    SETTING_TRACE,
    SETTING_COUNT
};

#define SETTING_PATH_MAX 1024

enum { TRANSPORT_AUTO, TRANSPORT_RMA, TRANSPORT_MSG };
enum { ON_ERROR_PRINT, ON_ERROR_SILENT, ON_ERROR_ABORT };
enum { SWITCH_OFF, SWITCH_ON };
enum { PROGRESS_OFF, PROGRESS_THREAD };
enum { BACKEND_AUTO, BACKEND_CUDA, BACKEND_HIP, BACKEND_OPENCL, BACKEND_NONE };

/* A word is held as its position in the setting's list, and a path as 1 if there is one. */
struct settings {
    double value[SETTING_COUNT];
};

struct setting_rule {
    const char *name;
    const char *allowed;  /* for messages */
    const char *words[6]; /* ends with NULL */
    double largest;       /* numbers from 0 to this are allowed; 0 allows none */
    double initial;
    const char *usual_path; /* what "on" stands for; NULL refuses that */
    bool whole;
    bool is_time; /* in seconds, unless it has units */
    bool is_path;
    bool must_agree;
    bool spreads; /* all processes take the largest value */
};

extern const struct setting_rule rdmai_setting_rules[SETTING_COUNT];

bool rdmai_setting_parse(enum setting setting, const char *given, double *value);

/* Copies a path that rdmai_settings_read has accepted, without blanks and quotes; "" if off. */
void rdmai_setting_path(enum setting setting, char path[SETTING_PATH_MAX]);

/* Whether a variable of another program's is set, and not empty. */
bool rdmai_environment_has(const char *name);

/* Fills in every setting. An invalid one keeps its default, and `cause` describes the first. */
bool rdmai_settings_read(struct settings *settings, char *cause, size_t cause_size);

/* Unlike tolower, the same in every locale. */
static inline char ascii_lower(char letter)
{
    return (char)(letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter);
}

#endif
