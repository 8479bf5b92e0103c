/* Any text as each setting, as a variable's name, as the pattern of a trace, and as a name in one.
 */
#include "diag/json.h"
#include "diag/trace.h"
#include "job/report.h"
#include "job/spelling.h"

#include "support/fuzz.h"

static void parse(enum setting setting, const char *text)
{
    const struct setting_rule *rule = &rdmai_setting_rules[setting];
    double value = -1;
    const bool valid = rdmai_setting_parse(setting, text, &value);
    require(value >= 0 && (valid || value == rule->initial));
    require(!rule->whole || value == (double)(long)value);
    require(value <= rule->largest || rule->is_path || rule->words[(size_t)value]);
}

static bool has_controls(const char *text)
{
    while ((unsigned char)*text >= ' ')
        text++;
    return *text != '\0';
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    char *quoted = malloc(JSON_SIZE(strlen(text)));
    char path[SETTING_PATH_MAX];
    char message[MESSAGE_MAX];
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++)
        parse(setting, text);
    require(rdmai_setting_meant(text) <= SETTING_COUNT);
    require(rdmai_trace_path(path, text, 123456) || strstr(path, "123456"));
    rdmai_compose(message, 0, "call", "", text);
    require(!has_controls(message) && !has_controls(rdmai_json_quote(quoted, text)));
    require(strchr(quoted + 1, '"') == quoted + strlen(quoted) - 1);
    free(quoted);
    free(text);
    return 0;
}
