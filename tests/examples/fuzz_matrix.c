/* Gives the Matrix Market reader of examples/cg arbitrary bytes as a file. */
#include "../../examples/cg/market.h"
#include "support/fuzz.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

/* Preparing takes memory for each row that the file declares. */
#define PREPARED_ROWS_MAX 1000

static void check_entries(const struct matrix *matrix)
{
    for (size_t i = 0; i < matrix->count; i++) {
        const struct entry *entry = &matrix->entries[i];
        require(entry->row >= (i > 0 ? entry[-1].row : 0) && entry->row < matrix->rows);
        require(entry->column >= 0 && entry->column < matrix->rows);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char path[40];
    const int file = memfd_create("matrix", 0);
    require(file >= 0 && write(file, data, size) == (ssize_t)size);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    struct matrix matrix = {.path = path};
    if (market_read(&matrix)) {
        check_entries(&matrix);
        if (matrix.rows <= PREPARED_ROWS_MAX && matrix_prepare(&matrix))
            check_entries(&matrix);
    }
    free(matrix.entries);
    close(file);
    return 0;
}
