/* Rows that each process fills in for itself. Pid 0 prints equal values once. */
#ifndef INFO_TABLE_H
#define INFO_TABLE_H

#include "util/common.h"

/* Collective over the world. A process whose text is empty is left out. */
void print_row(const char *label, const char *format, ...) PRINTF_LIKE(2, 3);

void print_heading(const char *heading);

#endif
