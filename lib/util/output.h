/* Flushing the program's output. It is inline, as BSPlib's library needs it too. */
#ifndef RDMAI_UTIL_OUTPUT_H
#define RDMAI_UTIL_OUTPUT_H

#include <stdio.h>
#include <stdio_ext.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): glibc's list of streams,
 * which it exports but does not declare. */
void _IO_list_lock(void);
void _IO_list_unlock(void);
FILE *_IO_iter_begin(void);
FILE *_IO_iter_next(FILE *stream);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* fflush(NULL) would lock input streams too, and so wait for a thread that is blocked in a read. */
static inline void rdmai_flush_output(void)
{
    _IO_list_lock();
    for (FILE *stream = _IO_iter_begin(); stream; stream = _IO_iter_next(stream)) {
        if (__fpending(stream) > 0)
            fflush(stream);
    }
    _IO_list_unlock();
}

#endif
