#include "util/settings.h"

#include "util/float_env.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

#define BLANKS " \t\r\n\v\f"
#define SWITCH                                                                                     \
    .allowed = "on (1, yes, true) or off (0, no, false)", .words = {"off", "on"}, .largest = 1,    \
    .whole = true
#define A_PATH "a path of fewer than 1024 bytes"

const struct setting_rule rdmai_setting_rules[SETTING_COUNT] = {
    [SETTING_TRANSPORT] = {.name = "RDMA_TRANSPORT",
                           .allowed = "auto, rma or msg",
                           .words = {"auto", "rma", "msg"},
                           .must_agree = true},
    [SETTING_TIMEOUT] = {.name = "RDMA_TIMEOUT",
                         .allowed =
                             "off, or a time such as 30 (seconds), 500ms, 5m or 1h, up to 1e9 s",
                         .words = {"off"},
                         .largest = 1e9,
                         .is_time = true},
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
    [SETTING_PROGRESS] = {.name = "RDMA_PROGRESS",
                          .allowed = "off or thread",
                          .words = {"off", "thread"}},
    [SETTING_DEVICE_BACKEND] = {.name = "RDMA_DEVICE_BACKEND",
                                .allowed = "auto, cuda, hip, opencl or none",
                                .words = {"auto", "cuda", "hip", "opencl", "none"}},
    [SETTING_DEVICE_LIBRARY] = {.name = "RDMA_DEVICE_LIBRARY",
                                .allowed = "off, or " A_PATH,
                                .is_path = true},
    [SETTING_DEVICE_IPC] = {.name = "RDMA_DEVICE_IPC", SWITCH, .initial = SWITCH_ON},
    [SETTING_DEVICE_MPI] = {.name = "RDMA_DEVICE_MPI", SWITCH, .must_agree = true},
    [SETTING_CHECK] = {.name = "RDMA_CHECK", SWITCH},
    [SETTING_STATS] = {.name = "RDMA_STATS", SWITCH, .spreads = true},
    [SETTING_TRACE] = {.name = "RDMA_TRACE",
                       .allowed = "on, off, or " A_PATH,
                       .is_path = true,
                       .usual_path = "rdma-trace-%p.json"},
};

/* Not terminated where it ends. */
struct text {
    const char *start;
    size_t length;
};

static struct text strip(struct text text)
{
    while (text.length > 0 && strchr(BLANKS, text.start[0]))
        text.start++, text.length--;
    while (text.length > 0 && strchr(BLANKS, text.start[text.length - 1]))
        text.length--;
    return text;
}

/* A shell takes quotes away, but "docker --env-file" and the like leave them in the value. */
static struct text unquote(const char *value)
{
    const struct text text = strip((struct text){value, strlen(value)});
    if (text.length < 2 || !strchr("\"'", *text.start) ||
        text.start[text.length - 1] != *text.start)
        return text;
    return strip((struct text){text.start + 1, text.length - 2});
}

/* `words` has blanks between them. */
static bool is_one_of(struct text text, const char *words)
{
    for (size_t length; *words; words += length + (words[length] == ' ')) {
        length = strcspn(words, " ");
        size_t same = 0;
        while (length == text.length && same < length &&
               ascii_lower(text.start[same]) == words[same])
            same++;
        if (same == length)
            return true;
    }
    return false;
}

static bool says_off(struct text text)
{
    return is_one_of(text, "off no n false 0 none disable disabled");
}

static bool says_on(struct text text)
{
    return is_one_of(text, "on yes y true 1 enable enabled");
}

static bool parse_word(const struct setting_rule *rule, struct text text, double *value)
{
    for (int i = 0; rule->words[i]; i++) {
        const struct text word = {rule->words[i], strlen(rule->words[i])};
        if (is_one_of(text, word.start) || (says_off(text) && says_off(word)) ||
            (says_on(text) && says_on(word))) {
            *value = i;
            return true;
        }
    }
    return false;
}

/* Takes off the characters of `set` that `text` starts with, and the blanks after them. */
static struct text take(struct text *text, const char *set)
{
    const struct text taken = {text->start, min_size(strspn(text->start, set), text->length)};
    *text = strip((struct text){text->start + taken.length, text->length - taken.length});
    return taken;
}

/* Reads in the C locale, so that "0.5" does not depend on the application's. */
static bool take_number(struct text *text, double *number)
{
    const struct text digits = take(text, "0123456789.eE+-");
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return false;
    char *end = NULL;
    *number = strtod_l(digits.start, &end, plain);
    freelocale(plain);
    return digits.length > 0 && end == digits.start + digits.length && *number >= 0;
}

/* Takes off a unit, and gives its milliseconds, or 0. */
static double take_unit(struct text *text)
{
    static const struct {
        const char *names;
        double milliseconds;
    } units[] = {{"us usec usecs microsecond microseconds", 1e-3},
                 {"ms msec msecs millisecond milliseconds", 1},
                 {"s sec secs second seconds", 1e3},
                 {"m min mins minute minutes", 60e3},
                 {"h hr hrs hour hours", 3600e3},
                 {"d day days", 86400e3}};
    const struct text name = take(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ");
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (is_one_of(name, units[i].names))
            return units[i].milliseconds;
    }
    return 0;
}

/* Numbers that each have a unit, as in "1m 30s". */
static bool parse_time(struct text text, double *seconds)
{
    *seconds = 0;
    for (double number = 0; text.length > 0;) {
        const double unit = take_number(&text, &number) ? take_unit(&text) : 0;
        if (unit == 0)
            return false;
        *seconds += number * unit / 1e3;
    }
    return true;
}

static bool parse_number(const struct setting_rule *rule, struct text text, double *value)
{
    struct text rest = text;
    double number = 0;
    if (rule->largest == 0 || !take_number(&rest, &number))
        return false;
    if (rest.length > 0 && !(rule->is_time && parse_time(text, &number)))
        return false;
    if (number > rule->largest || (rule->whole && number != (double)(long)number))
        return false;
    *value = number;
    return true;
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
    const char *usual = rdmai_setting_rules[setting].usual_path;
    const struct text text = unquote(text_of(setting));
    if (says_on(text) && usual)
        snprintf(path, SETTING_PATH_MAX, "%s", usual);
    else
        snprintf(path, SETTING_PATH_MAX, "%.*s",
                 says_off(text) ? 0 : (int)min_size(text.length, SETTING_PATH_MAX), text.start);
}

bool rdmai_setting_parse(enum setting setting, const char *given, double *value)
{
    const struct setting_rule *rule = &rdmai_setting_rules[setting];
    const struct text text = unquote(given);
    *value = rule->initial;
    if (text.length == 0)
        return true;
    if (!rule->is_path) {
        float_state_t callers;
        hold_float_exceptions(&callers); /* 1e999 must be refused, and not trap */
        const bool valid = parse_word(rule, text, value) || parse_number(rule, text, value);
        restore_float_exceptions(&callers);
        return valid;
    }
    const bool valid = text.length < SETTING_PATH_MAX && (rule->usual_path || !says_on(text));
    *value = valid && !says_off(text);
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
