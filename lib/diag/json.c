#include "diag/json.h"

#include <stdio.h>
#include <string.h>

/* The length of the sequence at `text` that starts above ASCII, or 0 if it is not well formed. */
static size_t sequence_length(const unsigned char *text)
{
    static const unsigned smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (text[0] < 0xc0 || text[0] >= 0xf8)
        return 0;
    const size_t length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
    unsigned code = text[0] & 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    const int is_surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= smallest[length] && code <= 0x10ffff && !is_surrogate ? length : 0;
}

const char *rdmai_json_quote(char *quoted, const char *text)
{
    char *to = quoted;
    *to++ = '"';
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        const size_t length = *at < 0x80 ? 1 : sequence_length(at);
        if (length == 0 || *at < ' ' || *at == '"' || *at == '\\' || *at == 0x7f) {
            to += snprintf(to, sizeof "\\u0000", "\\u%04x", length == 0 ? 0xfffdU : *at);
            at++;
        } else {
            memcpy(to, at, length);
            to += length;
            at += length;
        }
    }
    memcpy(to, "\"", sizeof "\"");
    return quoted;
}
