/* TEMPORARY */
#ifndef RDMAI_DIAG_GHOSTS_H
#define RDMAI_DIAG_GHOSTS_H

#include "diag/events.h"

#endif
