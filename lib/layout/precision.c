#include "layout/precision.h"

#include "layout/precision_codes.h"

#include <math.h>

struct wire rdmai_wire_of(const rdma_field_t *field)
{
    struct wire wire = {.kind = field->wire,
                        .doubles = field->type == RDMA_TYPE_DOUBLE,
                        .scale = field->scale,
                        .cell_size = field->elem_size,
                        .packed_size = field->elem_size};
    if (wire.kind == RDMA_WIRE_FLOAT && !wire.doubles)
        wire.kind = RDMA_WIRE_EXACT;
    if (wire.kind == RDMA_WIRE_EXACT)
        return wire;
    wire.numbers = field->elem_size / (wire.doubles ? sizeof(double) : sizeof(float));
    wire.packed_size =
        wire.numbers * wire_code_size(&wire) + (wire_has_own_scale(&wire) ? sizeof(float) : 0);
    return wire;
}

bool rdmai_wire_scale_is_valid(double scale)
{
    const uint64_t bits = bits_of_double(scale);
    return bits < DOUBLE_INFINITY || bits == DOUBLE_SIGN;
}

static double load(const char *numbers, size_t index, bool doubles)
{
    double wide;
    float narrow;
    if (doubles) {
        memcpy(&wide, numbers + index * sizeof wide, sizeof wide);
        return wide;
    }
    memcpy(&narrow, numbers + index * sizeof narrow, sizeof narrow);
    return narrow;
}

static void store(char *numbers, size_t index, bool doubles, double value)
{
    if (doubles)
        memcpy(numbers + index * sizeof value, &value, sizeof value);
    else
        memcpy(numbers + index * sizeof(float), &(float){(float)value}, sizeof(float));
}

static double scale_of(const struct wire *wire, const char *cell)
{
    double largest = SCALE_MIN;
    for (size_t i = 0; i < wire->numbers; i++) {
        const double magnitude = fabs(load(cell, i, wire->doubles));
        largest = magnitude > largest ? magnitude : largest;
    }
    return scale_for(largest);
}

static void encode_cell(const struct wire *wire, char *packed, const char *cell)
{
    double scale = wire->scale;
    if (wire_has_own_scale(wire)) {
        scale = scale_of(wire, cell);
        store(packed, 0, false, scale);
        packed += sizeof(float);
    }
    for (size_t i = 0; i < wire->numbers; i++) {
        const int code =
            to_code(load(cell, i, wire->doubles) / scale, top_code(wire_code_size(wire)));
        if (wire->kind == RDMA_WIRE_FIXED8)
            memcpy(packed + i, &(int8_t){(int8_t)code}, 1);
        else
            memcpy(packed + 2 * i, &(int16_t){(int16_t)code}, 2);
    }
}

static void decode_cell(const struct wire *wire, char *cell, const char *packed)
{
    double scale = wire->scale;
    if (wire_has_own_scale(wire)) {
        scale = load(packed, 0, false);
        packed += sizeof(float);
    }
    const int top = top_code(wire_code_size(wire));
    for (size_t i = 0; i < wire->numbers; i++) {
        int16_t code = (int16_t)((const int8_t *)packed)[i];
        if (wire->kind == RDMA_WIRE_FIXED16)
            memcpy(&code, packed + 2 * i, 2);
        store(cell, i, wire->doubles, from_code(code, top, scale));
    }
}

void rdmai_wire_encode(const struct wire *wire, char *packed, const char *cells, size_t count)
{
    if (wire->kind == RDMA_WIRE_FLOAT) {
        for (size_t i = 0, numbers = count * wire->numbers; i < numbers; i++)
            store(packed, i, false, load(cells, i, true));
        return;
    }
    for (size_t i = 0; i < count; i++)
        encode_cell(wire, packed + i * wire->packed_size, cells + i * wire->cell_size);
}

void rdmai_wire_decode(const struct wire *wire, char *cells, const char *packed, size_t count)
{
    if (wire->kind == RDMA_WIRE_FLOAT) {
        for (size_t i = 0, numbers = count * wire->numbers; i < numbers; i++)
            store(cells, i, true, load(packed, i, false));
        return;
    }
    for (size_t i = 0; i < count; i++)
        decode_cell(wire, cells + i * wire->cell_size, packed + i * wire->packed_size);
}
