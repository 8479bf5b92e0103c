#include "base/settings.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define BLANKS " \t\r\n\v\f"
#define SWITCH .allowed = "on (1) or off (0)", .words = {"off", "on"}, .largest = 1, .whole = true
#define PATH .allowed = "a path of fewer than 1024 bytes", .is_path = true

const struct setting_rule rdmai_setting_rules[SETTING_COUNT] = {
    [SETTING_TRANSPORT] = {.name = "RDMA_TRANSPORT",
                           .allowed = "auto, rma or msg",
                           .words = {"auto", "rma", "msg"},
                           .must_agree = true},
    [SETTING_TIMEOUT] = {.name = "RDMA_TIMEOUT",
                         .allowed = "off, or a number of seconds from 0 (off) to 1e9",
                         .words = {"off"},
                         .largest = 1e9},
    [SETTING_ON_ERROR] = {.name = "RDMA_ON_ERROR",
                          .allowed = "print, silent or abort",
                          .words = {"print", "silent", "abort"}},
    [SETTING_SINGLE_COPY] = {.name = "RDMA_SINGLE_COPY", SWITCH, .initial = SWITCH_ON},
    [SETTING_DENSE_MAX] = {.name = "RDMA_DENSE_MAX",
                           .allowed = "a whole number of processes from 0 to 1024",
                           .largest = 1024,
                           .initial = 16,
                           .whole = true,
                           .must_agree = true},
    [SETTING_DEVICE_BACKEND] = {.name = "RDMA_DEVICE_BACKEND",
                                .allowed = "auto, cuda, hip, opencl or none",
                                .words = {"auto", "cuda", "hip", "opencl", "none"}},
    [SETTING_DEVICE_LIBRARY] = {.name = "RDMA_DEVICE_LIBRARY", PATH},
    [SETTING_DEVICE_IPC] = {.name = "RDMA_DEVICE_IPC", SWITCH, .initial = SWITCH_ON},
    [SETTING_DEVICE_MPI] = {.name = "RDMA_DEVICE_MPI", SWITCH, .must_agree = true},
    [SETTING_CHECK] = {.name = "RDMA_CHECK", SWITCH},
    [SETTING_STATS] = {.name = "RDMA_STATS", SWITCH, .spreads = true},
    [SETTING_TRACE] = {.name = "RDMA_TRACE", PATH},
};

/* Reads in the C locale, so that "0.5" does not depend on the application's. */
static bool parse_number(const struct setting_rule *rule, const char *text, size_t length,
                         double *value, locale_t plain)
{
    if (rule->largest == 0 || strspn(text, "0123456789.eE+-") != length)
        return false;
    char *end = NULL;
    const double number = strtod_l(text, &end, plain);
    if (end != text + length || number < 0 || number > rule->largest)
        return false;
    if (rule->whole && number != (double)(long)number)
        return false;
    *value = number;
    return true;
}

static bool parse_word(const struct setting_rule *rule, const char *text, size_t length,
                       double *value, locale_t plain)
{
    for (int i = 0; rule->words[i]; i++) {
        if (strlen(rule->words[i]) == length &&
            !strncasecmp_l(text, rule->words[i], length, plain)) {
            *value = i;
            return true;
        }
    }
    return false;
}

static const char *strip(const char *text, size_t *length)
{
    text += strspn(text, BLANKS);
    *length = strlen(text);
    while (*length > 0 && strchr(BLANKS, text[*length - 1]))
        --*length;
    return text;
}

static const char *text_of(enum setting setting)
{
    const char *text = getenv(rdmai_setting_rules[setting].name);
    return text ? text : "";
}

bool rdmai_environment_has(const char *name)
{
    const char *text = getenv(name);
    return text && *text;
}

void rdmai_setting_path(enum setting setting, char path[SETTING_PATH_MAX])
{
    size_t length = 0;
    const char *text = strip(text_of(setting), &length);
    snprintf(path, SETTING_PATH_MAX, "%.*s", (int)min_size(length, SETTING_PATH_MAX), text);
}

bool rdmai_setting_parse(enum setting setting, const char *text, double *value)
{
    const struct setting_rule *rule = &rdmai_setting_rules[setting];
    *value = rule->initial;
    size_t length = 0;
    text = strip(text, &length);
    if (length == 0)
        return true;
    if (rule->is_path) {
        *value = length < SETTING_PATH_MAX;
        return length < SETTING_PATH_MAX;
    }

    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return false;
    const bool valid = parse_word(rule, text, length, value, plain) ||
                       parse_number(rule, text, length, value, plain);
    freelocale(plain);
    return valid;
}

bool rdmai_settings_read(struct settings *settings, char *cause, size_t cause_size)
{
    bool valid = true;
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        const struct setting_rule *rule = &rdmai_setting_rules[setting];
        const char *text = text_of(setting);
        if (rdmai_setting_parse(setting, text, &settings->value[setting]) || !valid)
            continue;
        snprintf(cause, cause_size, "%s is \"%.60s\", but must be %s", rule->name, text,
                 rule->allowed);
        valid = false;
    }
    return valid;
}
