/* Text as a JSON string. */
#ifndef RDMAI_DIAG_JSON_H
#define RDMAI_DIAG_JSON_H

#include <stddef.h>

/* The room that a text of `length` bytes can need, with the quotes and the terminator. */
#define JSON_SIZE(length) (6 * (size_t)(length) + 3)

/* Bytes that are not UTF-8 become U+FFFD. Gives `quoted`. */
const char *rdmai_json_quote(char *quoted, const char *text);

#endif
