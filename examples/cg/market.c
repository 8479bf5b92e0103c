#include "market.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define FORMAT_NAME "MatrixMarket"
#define BANNER "%%" FORMAT_NAME

enum {
    TEXT_MAX = 1024, /* the format's own limit on a line */
    WORDS_MAX = 6,
    QUOTE_MAX = 40,
    BYTES_PER_ITEM = 100 /* about what solving takes for a row or an entry */
};

struct reader {
    FILE *file;
    struct matrix *matrix;
    bool is_array, is_symmetric, is_integer, is_unsigned;
    long long declared;  /* entries */
    int32_t row, column; /* of an array's next value */

    long long line;
    char text[TEXT_MAX + 1];
    const char *words[WORDS_MAX];
    int nwords; /* may pass WORDS_MAX; 0 at the end of the file */
    char quote[4 * QUOTE_MAX + 8];
};

#define REJECT(reader, ...) (complain((reader)->matrix, (reader)->line, __VA_ARGS__), false)

/* Gives a word for an error message: shortened, and with only printable ASCII, so that a file
 * cannot send control codes to the terminal. */
static const char *quote(struct reader *reader, const char *word)
{
    char *to = reader->quote;
    *to++ = '"';
    for (int i = 0; *word && i < QUOTE_MAX; i++, word++) {
        const unsigned char byte = (unsigned char)*word;
        const bool plain = byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
        to += snprintf(to, 5, plain ? "%c" : "\\x%02x", byte);
    }
    snprintf(to, 5, "%s\"", *word ? "..." : "");
    return reader->quote;
}

/* Gives '\n' for LF, CRLF and CR alike. */
static int next_byte(FILE *file)
{
    const int byte = getc(file);
    if (byte != '\r')
        return byte;
    const int after = getc(file);
    if (after != '\n')
        ungetc(after, file);
    return '\n';
}

/* Only a comment may be longer than the text that is kept. */
static bool read_text(struct reader *reader)
{
    size_t length = 0;
    bool in_comment = false;
    reader->line++;
    for (int byte; (byte = next_byte(reader->file)) != EOF && byte != '\n';) {
        in_comment |= byte == '%';
        if (byte == '\0')
            return REJECT(reader, "this is not plain text; unpack it if it is compressed, or save "
                                  "it as UTF-8 if it is UTF-16");
        if (length < TEXT_MAX)
            reader->text[length++] = (char)byte;
        else if (!in_comment)
            return REJECT(reader, "the line has more than %d characters", TEXT_MAX);
    }
    reader->text[length] = '\0';
    if (ferror(reader->file))
        return complain(reader->matrix, 0, "cannot read it: %s", strerror(errno));
    if (length == 0 && feof(reader->file))
        reader->line--;
    return true;
}

static void blank_out(char *text, const char *unseen)
{
    while ((text = strstr(text, unseen)))
        memset(text, ' ', strlen(unseen));
}

/* Accepts a banner with one percent sign, as a careless printf writes it. A comment may begin with
 * "MatrixMarket" too. */
static bool is_banner(const char *line, const char *name)
{
    const size_t length = strlen(FORMAT_NAME);
    if (strncasecmp(name, FORMAT_NAME, length) != 0)
        return false;
    char format[12] = "";
    sscanf(name + length, "%*s %11s", format);
    return strncasecmp(line, BANNER, strlen(BANNER)) == 0 ||
           strcasecmp(format, "coordinate") == 0 || strcasecmp(format, "array") == 0;
}

static void split_words(struct reader *reader, bool want_banner)
{
    blank_out(reader->text, "\xef\xbb\xbf"); /* a byte order mark */
    blank_out(reader->text, "\xc2\xa0");     /* a no-break space */
    char *rest = reader->text + strspn(reader->text, " \t");
    if (want_banner && *rest == '%') {
        char *name = rest + strspn(rest, "% \t");
        rest = is_banner(rest, name) ? name : rest;
    }
    char *comment = strchr(rest, '%');
    if (comment)
        *comment = '\0';
    for (char *word; (word = strsep(&rest, " \t\f\v"));) {
        if (*word && reader->nwords++ < WORDS_MAX)
            reader->words[reader->nwords - 1] = word;
    }
}

/* Reads on to the next line that has words, or to the end of the file. */
static bool read_words(struct reader *reader, bool want_banner)
{
    reader->nwords = 0;
    while (reader->nwords == 0 && !feof(reader->file)) {
        if (!read_text(reader))
            return false;
        split_words(reader, want_banner);
    }
    return true;
}

static bool word_is(const struct reader *reader, int index, const char *word)
{
    return strcasecmp(reader->words[index], word) == 0;
}

static bool expect_numbers(struct reader *reader, int count, const char *names)
{
    if (reader->nwords == 0)
        return REJECT(reader, "the file ends before its %s", names);
    if (reader->nwords != count)
        return REJECT(reader, "expected %d number%s (%s), but found %d word%s, starting with %s",
                      count, count == 1 ? "" : "s", names, reader->nwords,
                      reader->nwords == 1 ? "" : "s", quote(reader, reader->words[0]));
    return true;
}

static bool parse_field(struct reader *reader)
{
    reader->is_unsigned = word_is(reader, 3, "unsigned-integer");
    reader->is_integer = reader->is_unsigned || word_is(reader, 3, "integer");
    reader->matrix->is_pattern = word_is(reader, 3, "pattern");
    if (reader->matrix->is_pattern && reader->is_array)
        return REJECT(reader, "an array lists values, so its field cannot be pattern");
    if (!reader->is_integer && !reader->matrix->is_pattern && !word_is(reader, 3, "real") &&
        !word_is(reader, 3, "double"))
        return REJECT(reader,
                      "the field is %s, not real, double, integer, unsigned-integer or pattern",
                      quote(reader, reader->words[3]));
    return true;
}

/* No field is complex, so hermitian is symmetric. */
static bool parse_symmetry(struct reader *reader)
{
    reader->is_symmetric = word_is(reader, 4, "symmetric") || word_is(reader, 4, "hermitian");
    if (word_is(reader, 4, "skew-symmetric"))
        return REJECT(reader, "a skew-symmetric matrix is never positive definite");
    if (!reader->is_symmetric && !word_is(reader, 4, "general"))
        return REJECT(reader, "the symmetry is %s, not general, symmetric or hermitian",
                      quote(reader, reader->words[4]));
    return true;
}

static bool read_banner(struct reader *reader)
{
    if (!read_words(reader, true))
        return false;
    if (reader->nwords == 0)
        return REJECT(reader, "the file is empty, or has only comments");
    if (!word_is(reader, 0, FORMAT_NAME))
        return REJECT(reader, "expected the banner \"%s matrix coordinate ...\", but found %s",
                      BANNER, quote(reader, reader->words[0]));
    if (reader->nwords != 5)
        return REJECT(reader,
                      "the banner needs 5 words, as in \"%s matrix coordinate real general\"",
                      BANNER);
    if (!word_is(reader, 1, "matrix"))
        return REJECT(reader, "the object is %s, not matrix", quote(reader, reader->words[1]));
    reader->is_array = word_is(reader, 2, "array");
    if (!reader->is_array && !word_is(reader, 2, "coordinate"))
        return REJECT(reader, "the format is %s, not coordinate or array",
                      quote(reader, reader->words[2]));
    return parse_field(reader) && parse_symmetry(reader);
}

static bool parse_whole(struct reader *reader, int index, const char *what, long long least,
                        long long most, long long *number)
{
    const char *word = reader->words[index];
    char *end = NULL;
    *number = strtoll(word, &end, 10); /* saturates, and so fails the range */
    if (*end || *number < least || *number > most)
        return REJECT(reader, "the %s is %s, not a whole number from %lld to %lld", what,
                      quote(reader, word), least, most);
    return true;
}

/* Takes Fortran's exponents, as in 1.5D+03, but not strtod's hexadecimals, "inf" and "nan". */
static bool parse_value(struct reader *reader, int index, double *value)
{
    const char *word = reader->words[index];
    char text[TEXT_MAX + 1];
    size_t length = 0;
    for (; word[length]; length++)
        text[length] = (char)(tolower((unsigned char)word[length]) == 'd' ? 'e' : word[length]);
    text[length] = '\0';
    char *end = NULL;
    *value = strtod(text, &end);
    if (*end || strspn(text, "0123456789+-.eE") != length || !isfinite(*value))
        return REJECT(reader, "the value is %s, not a finite number such as -1.5 or 2e-3",
                      quote(reader, word));
    if (reader->is_integer && *value != floor(*value))
        return REJECT(reader, "the value is %s, but the banner says integer", quote(reader, word));
    if (reader->is_unsigned && *value < 0)
        return REJECT(reader, "the value is %s, but the banner says unsigned", quote(reader, word));
    return true;
}

static bool check_memory(struct reader *reader, long long rows)
{
    const double memory = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    const double needed = ((double)rows + (double)reader->declared) * BYTES_PER_ITEM;
    if (memory > 0 && needed > memory)
        return REJECT(reader,
                      "%lld rows and %lld entries need about %.0f GB; this machine has %.0f", rows,
                      reader->declared, needed / 1e9, memory / 1e9);
    return true;
}

static bool read_sizes(struct reader *reader)
{
    long long rows = 0;
    long long columns = 0;
    if (!read_words(reader, false))
        return false;
    if (reader->is_array ? !expect_numbers(reader, 2, "rows and columns")
                         : !expect_numbers(reader, 3, "rows, columns and entries"))
        return false;
    if (!parse_whole(reader, 0, "number of rows", 1, INT32_MAX, &rows) ||
        !parse_whole(reader, 1, "number of columns", 1, INT32_MAX, &columns) ||
        (!reader->is_array &&
         !parse_whole(reader, 2, "number of entries", 0, INT64_MAX / 2, &reader->declared)))
        return false;
    if (rows != columns)
        return REJECT(reader, "the matrix is not square: it has %lld rows and %lld columns", rows,
                      columns);
    reader->matrix->rows = (int32_t)rows;
    if (!reader->is_array)
        return check_memory(reader, rows);
    reader->declared = reader->is_symmetric ? rows * (rows + 1) / 2 : rows * rows;
    return true; /* its zeros take no memory */
}

static bool parse_entry(struct reader *reader)
{
    struct matrix *matrix = reader->matrix;
    long long row = 0;
    long long column = 0;
    double value = 1;
    if (matrix->is_pattern ? !expect_numbers(reader, 2, "row and column")
                           : !expect_numbers(reader, 3, "row, column and value"))
        return false;
    return parse_whole(reader, 0, "row", 1, matrix->rows, &row) &&
           parse_whole(reader, 1, "column", 1, matrix->rows, &column) &&
           (matrix->is_pattern || parse_value(reader, 2, &value)) &&
           matrix_add(matrix,
                      (struct entry){(int32_t)row - 1, (int32_t)column - 1, value, reader->line});
}

/* An array goes down each column in turn; a symmetric one starts each at the diagonal. */
static bool parse_array_value(struct reader *reader)
{
    struct entry entry = {reader->row, reader->column, 0, reader->line};
    if (!expect_numbers(reader, 1, "value") || !parse_value(reader, 0, &entry.value))
        return false;
    if (++reader->row == reader->matrix->rows) {
        reader->column++;
        reader->row = reader->is_symmetric ? reader->column : 0;
    }
    return entry.value == 0 || matrix_add(reader->matrix, entry);
}

/* The declared count is only checked: memory grows with the entries that are really there. */
static bool read_entries(struct reader *reader)
{
    const long long sizes_line = reader->line;
    for (long long count = 0; read_words(reader, false); count++) {
        if (reader->nwords == 0 && count < reader->declared)
            return REJECT(reader,
                          "the file ends after %lld of the %lld entries that line %lld "
                          "declares",
                          count, reader->declared, sizes_line);
        if (reader->nwords == 0)
            return true;
        if (count == reader->declared)
            return REJECT(reader, "there is more after the %lld entries that line %lld declares",
                          count, sizes_line);
        if (reader->is_array ? !parse_array_value(reader) : !parse_entry(reader))
            break;
    }
    return false;
}

/* Either triangle is fine. With both, the writer may have meant one value or the sum of two. */
static bool check_triangle(const struct matrix *matrix)
{
    const struct entry *first = NULL;
    for (size_t i = 0; i < matrix->count; i++) {
        const struct entry *entry = &matrix->entries[i];
        if (entry->row == entry->column)
            continue;
        first = first ? first : entry;
        if ((entry->row < entry->column) != (first->row < first->column))
            return complain(matrix, entry->line,
                            "a symmetric file lists one triangle, but line %lld is on the other "
                            "side of the diagonal; for a whole matrix, the banner says general",
                            first->line);
    }
    return true;
}

static bool mirror(struct matrix *matrix)
{
    for (size_t i = 0, count = matrix->count; i < count; i++) {
        const struct entry entry = matrix->entries[i];
        if (entry.row != entry.column &&
            !matrix_add(matrix, (struct entry){entry.column, entry.row, entry.value, entry.line}))
            return false;
    }
    return true;
}

bool market_read(struct matrix *matrix)
{
    struct reader reader = {.file = fopen(matrix->path, "rb"), .matrix = matrix};
    if (!reader.file)
        return complain(matrix, 0, "cannot open it: %s", strerror(errno));
    bool good = read_banner(&reader) && read_sizes(&reader) && read_entries(&reader);
    fclose(reader.file);
    if (good && matrix->is_pattern)
        good = mirror(matrix);
    else if (good && reader.is_symmetric)
        good = check_triangle(matrix) && mirror(matrix);
    if (good)
        matrix_sort(matrix);
    return good;
}
