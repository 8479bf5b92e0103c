#include "matrix.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* Assembly may round the two sides of the diagonal differently. */
#define SYMMETRY_TOLERANCE 1e-12

bool complain(const struct matrix *matrix, long long line, const char *format, ...)
{
    char place[32] = "";
    char cause[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    if (line > 0)
        snprintf(place, sizeof place, ":%lld", line);
    fprintf(stderr, "cg: %s%s: %s\n", matrix->path, place, cause);
    return false;
}

bool matrix_add(struct matrix *matrix, struct entry entry)
{
    if (matrix->count == matrix->capacity) {
        const size_t capacity = 1024 + matrix->capacity + matrix->capacity / 2;
        struct entry *entries = realloc(matrix->entries, capacity * sizeof entry);
        if (!entries)
            return complain(matrix, entry.line, "no memory for %zu entries", capacity);
        matrix->entries = entries;
        matrix->capacity = capacity;
    }
    matrix->entries[matrix->count++] = entry;
    return true;
}

static int by_position(const void *first, const void *second)
{
    const struct entry *a = first;
    const struct entry *b = second;
    return a->row != b->row ? a->row - b->row : a->column - b->column;
}

static int by_position_and_line(const void *first, const void *second)
{
    const struct entry *a = first;
    const struct entry *b = second;
    const int order = by_position(a, b);
    return order ? order : (a->line > b->line) - (a->line < b->line);
}

void matrix_sort(struct matrix *matrix)
{
    if (matrix->count > 0)
        qsort(matrix->entries, matrix->count, sizeof(struct entry), by_position_and_line);
}

static struct entry *find(const struct matrix *matrix, int32_t row, int32_t column)
{
    const struct entry key = {.row = row, .column = column};
    return matrix->count ? bsearch(&key, matrix->entries, matrix->count, sizeof key, by_position)
                         : NULL;
}

static void merge_repeats(struct matrix *matrix)
{
    size_t kept = 0;
    for (size_t i = 0; i < matrix->count; i++) {
        if (kept > 0 && by_position(&matrix->entries[kept - 1], &matrix->entries[i]) == 0)
            matrix->entries[kept - 1].value += matrix->entries[i].value;
        else
            matrix->entries[kept++] = matrix->entries[i];
    }
    matrix->count = kept;
}

static bool make_laplacian(struct matrix *matrix)
{
    for (int32_t row = 0; row < matrix->rows; row++) {
        if (!matrix_add(matrix, (struct entry){.row = row, .column = row}))
            return false;
    }
    matrix_sort(matrix);
    merge_repeats(matrix);
    struct entry *entries = matrix->entries;
    for (size_t first = 0, end = 0; first < matrix->count; first = end) {
        while (end < matrix->count && entries[end].row == entries[first].row)
            end++;
        for (size_t i = first; i < end; i++)
            entries[i].value = entries[i].row == entries[i].column ? (double)(end - first) : -1;
    }
    return true;
}

static bool check_entry(const struct matrix *matrix, const struct entry *entry)
{
    const int row = entry->row + 1;
    const int column = entry->column + 1;
    if (!isfinite(entry->value))
        return complain(matrix, entry->line, "the sum of the entries at (%d, %d) overflows", row,
                        column);
    const struct entry *mirror = find(matrix, entry->column, entry->row);
    const double mirrored = mirror ? mirror->value : 0;
    if (fabs(entry->value - mirrored) > SYMMETRY_TOLERANCE * fabs(entry->value))
        return complain(matrix, entry->line,
                        "the matrix is not symmetric: (%d, %d) is %.15g, but (%d, %d) is %.15g",
                        row, column, entry->value, column, row, mirrored);
    return true;
}

static bool check_diagonal(const struct matrix *matrix, double *largest)
{
    for (int32_t row = 0; row < matrix->rows; row++) {
        const struct entry *entry = find(matrix, row, row);
        if (!entry || entry->value <= 0)
            return complain(matrix, entry ? entry->line : 0,
                            "the matrix is not positive definite: (%d, %d) on its diagonal is %g",
                            row + 1, row + 1, entry ? entry->value : 0);
        *largest = fmax(*largest, entry->value);
    }
    return true;
}

bool matrix_prepare(struct matrix *matrix)
{
    if (!matrix->is_pattern)
        merge_repeats(matrix);
    else if (!make_laplacian(matrix))
        return false;
    for (size_t i = 0; i < matrix->count; i++) {
        if (!check_entry(matrix, &matrix->entries[i]))
            return false;
    }
    double largest = 0;
    if (!check_diagonal(matrix, &largest))
        return false;
    for (size_t i = 0; i < matrix->count; i++)
        matrix->entries[i].value /= largest;
    return true;
}
