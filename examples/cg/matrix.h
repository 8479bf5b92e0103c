/* A square sparse matrix on one process. */
#ifndef CG_MATRIX_H
#define CG_MATRIX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct entry {
    int32_t row, column; /* from 0 */
    double value;
    long long line; /* of the file */
};

/* All zeros is an empty matrix. The caller frees `entries`. */
struct matrix {
    const char *path;
    int32_t rows;
    bool is_pattern;
    struct entry *entries;
    size_t count, capacity;
};

/* Prints "cg: path:line: cause", without the line if that is 0. Gives false. */
bool complain(const struct matrix *matrix, long long line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

bool matrix_add(struct matrix *matrix, struct entry entry);

/* By row, column and line. */
void matrix_sort(struct matrix *matrix);

/* Makes sorted entries ready for conjugate gradients, or complains that they cannot be.
 *
 * Entries at one position are summed. A pattern becomes the Laplacian of its undirected graph plus
 * the identity. All is then divided by the largest entry of the diagonal, lest squares overflow. */
bool matrix_prepare(struct matrix *matrix);

#endif
