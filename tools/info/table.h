/* Rows that each process fills in for itself. Pid 0 prints equal values once. */
#ifndef INFO_TABLE_H
#define INFO_TABLE_H

#include <stddef.h>

#define TEXT_MAX 320

/* Collective over the world. A process whose text is empty is left out. */
__attribute__((format(printf, 2, 3))) void print_row(const char *label, const char *format, ...);

void print_heading(const char *heading);

/* This is realloc, but it ends the job if there is no memory. */
void *reallocate(void *memory, size_t size);

#endif
