#include "harness/values.h"

#include <math.h>

uint64_t random_bits(rng *random) { // SplitMix64
    uint64_t bits = random->state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

int64_t random_below(rng *random, int64_t bound) {
    return (int64_t)(random_bits(random) % (uint64_t)bound);
}

double random_between(rng *random, double low, double high) {
    return low + (high - low) * (double)(random_bits(random) >> 11) * 0x1p-53;
}

typedef struct {
    int fraction_bits, bias;
} format;

static const format formats[] = {
    [KILN_F32] = {23, 127}, [KILN_F16] = {10, 15}, [KILN_BF16] = {7, 127}, [KILN_F64] = {52, 1023}};

static int exponent_of(format f, double value) {
    return value == 0 || ilogb(value) < 1 - f.bias ? 1 - f.bias : ilogb(value);
}

double ulp_at(kiln_dtype dtype, double value) {
    const format f = formats[dtype];
    return isfinite(value) ? ldexp(1, exponent_of(f, value) - f.fraction_bits) : INFINITY;
}

static double decode_half(format f, uint16_t bits) {
    const int exponent = (bits & 0x7fff) >> f.fraction_bits, fraction = bits & ((1 << f.fraction_bits) - 1);
    double magnitude = fraction ? NAN : INFINITY;
    if (exponent == 0)
        magnitude = ldexp(fraction, 1 - f.bias - f.fraction_bits);
    else if (exponent <= 2 * f.bias)
        magnitude = ldexp(fraction + (1 << f.fraction_bits), exponent - f.bias - f.fraction_bits);
    return bits & 0x8000 ? -magnitude : magnitude;
}

static uint16_t encode_half(format f, double value) {
    const int infinity = (2 * f.bias + 1) << f.fraction_bits, sign = signbit(value) ? 0x8000 : 0;
    if (!isfinite(value))
        return isnan(value) ? 0x7fff : sign | infinity;
    const int exponent = exponent_of(f, value);
    const int steps = (int)nearbyint(ldexp(fabs(value), f.fraction_bits - exponent));
    const int magnitude = ((exponent + f.bias - 1) << f.fraction_bits) + steps;
    return sign | (magnitude < infinity ? magnitude : infinity);
}

double value_at(const void *data, kiln_dtype dtype, int64_t i) {
    switch (dtype) {
    case KILN_F32: return ((const float *)data)[i];
    case KILN_F64: return ((const double *)data)[i];
    case KILN_F16:
    case KILN_BF16: return decode_half(formats[dtype], ((const uint16_t *)data)[i]);
    case KILN_I8: return ((const int8_t *)data)[i];
    case KILN_I16: return ((const int16_t *)data)[i];
    case KILN_I32: return ((const int32_t *)data)[i];
    case KILN_I64: return (double)((const int64_t *)data)[i];
    default: return ((const uint8_t *)data)[i];
    }
}

void set_value(void *data, kiln_dtype dtype, int64_t i, double value) {
    switch (dtype) {
    case KILN_F32: ((float *)data)[i] = (float)value; break;
    case KILN_F64: ((double *)data)[i] = value; break;
    case KILN_F16:
    case KILN_BF16: ((uint16_t *)data)[i] = encode_half(formats[dtype], value); break;
    case KILN_I8: ((int8_t *)data)[i] = (int8_t)value; break;
    case KILN_I16: ((int16_t *)data)[i] = (int16_t)value; break;
    case KILN_I32: ((int32_t *)data)[i] = (int32_t)value; break;
    case KILN_I64: ((int64_t *)data)[i] = (int64_t)value; break;
    default: ((uint8_t *)data)[i] = (uint8_t)value;
    }
}

double rounded_to(kiln_dtype dtype, double value) {
    union {
        double f64;
        float f32;
        uint16_t half;
    } element;
    set_value(&element, dtype, 0, value);
    return value_at(&element, dtype, 0);
}
