#define KERNEL_ON_CPU

#include "layout/precision.h"

#include "util/float_env.h"

struct precision rdmai_precision_of(const rdma_field_t *field)
{
    const uint32_t real_size = field->type == RDMA_TYPE_DOUBLE ? sizeof(double) : sizeof(float);
    const uint32_t code_size = field->wire == RDMA_WIRE_FIXED8    ? 1
                               : field->wire == RDMA_WIRE_FIXED16 ? 2
                                                                  : sizeof(float);
    if (field->wire == RDMA_WIRE_EXACT || code_size == real_size)
        return (struct precision){.size = 1, .packed_size = 1};
    const uint64_t scale = bits_of_double(field->scale) & ~DOUBLE_SIGN;
    if (field->wire == RDMA_WIRE_FLOAT || scale != 0)
        return (struct precision){real_size, code_size, scale, real_size, code_size};
    return (struct precision){field->elem_size,
                              sizeof(float) + field->elem_size / real_size * code_size, 0,
                              real_size, code_size};
}

/* The last three arguments are constants. `block` is the layout's, and may be one too. */
static ALWAYS_INLINE void convert_blocks(const struct precision *precision,
                                         const struct layout *layout, char *first, char *packed,
                                         size_t block, uint32_t real_size, uint32_t code_size,
                                         bool gathers)
{
    const double scale = double_of(precision->scale);
    const bool by_cell = code_size < sizeof(float) && precision->scale == 0;
    const size_t step = by_cell ? precision->size : block;
    const size_t packed_step = by_cell ? precision->packed_size : block / real_size * code_size;
    const struct level rows = layout_level(layout, 0);
    struct block_walk walk = {0};
    do {
        for (ptrdiff_t row = 0; row < (ptrdiff_t)rows.count; row++) {
            char *reals = first + walk.offset + row * rows.stride;
            for (size_t at = 0; at < block; at += step, packed += packed_step) {
                if (gathers)
                    encode_reals(packed, reals + at, step, real_size, code_size, scale);
                else
                    decode_reals(reals + at, packed, step, real_size, code_size, scale);
            }
        }
    } while (next_block(layout, 1, &walk));
}

static ALWAYS_INLINE void convert(const struct precision *precision, const struct layout *layout,
                                  char *first, char *packed, bool gathers)
{
    const size_t block = layout->block;
    float_state_t callers;
    hold_float_exceptions(&callers);
    if (precision->code_size == 4 && block == sizeof(double))
        convert_blocks(precision, layout, first, packed, sizeof(double), 8, 4, gathers);
    else if (precision->code_size == 4)
        convert_blocks(precision, layout, first, packed, block, 8, 4, gathers);
    else if (precision->code_size == 2 && precision->real_size == 8)
        convert_blocks(precision, layout, first, packed, block, 8, 2, gathers);
    else if (precision->code_size == 2)
        convert_blocks(precision, layout, first, packed, block, 4, 2, gathers);
    else if (precision->real_size == 8)
        convert_blocks(precision, layout, first, packed, block, 8, 1, gathers);
    else
        convert_blocks(precision, layout, first, packed, block, 4, 1, gathers);
    restore_float_exceptions(&callers);
}

void rdmai_precision_gather(const struct precision *precision, const struct layout *layout,
                            const char *first, char *packed)
{
    convert(precision, layout, (char *)first, packed, true);
}

void rdmai_precision_scatter(const struct precision *precision, const struct layout *layout,
                             char *first, const char *packed)
{
    convert(precision, layout, first, (char *)packed, false);
}
