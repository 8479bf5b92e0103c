/* Reads Matrix Market files: coordinate or array; general, symmetric or hermitian; real, double,
 * integer, unsigned-integer or pattern. */
#ifndef CG_MARKET_H
#define CG_MARKET_H

#include "matrix.h"

/* Reads the file at `matrix->path` into sorted entries, or complains once. Those of a symmetric
 * file or a pattern are mirrored in the diagonal. An array's zeros are left out. */
bool market_read(struct matrix *matrix);

#endif
