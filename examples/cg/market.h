/* Reads Matrix Market coordinate files: general or symmetric; real, integer or pattern. */
#ifndef CG_MARKET_H
#define CG_MARKET_H

#include "matrix.h"

/* Reads the file at `matrix->path` into sorted entries, or complains once. Those of a symmetric
 * file or a pattern are mirrored in the diagonal. */
bool market_read(struct matrix *matrix);

#endif
