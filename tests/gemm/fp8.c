#include "gemm/fp8.h"

#include <math.h>

static double defined_value(int byte, kiln_dtype dtype) {
    const int steps = dtype == KILN_E4M3 ? 8 : 4, bias = dtype == KILN_E4M3 ? 7 : 15;
    const int exponent = byte % 128 / steps, fraction = byte % steps;
    const double sign = byte < 128 ? 1 : -1;
    if (dtype == KILN_E4M3 && byte % 128 == 127)
        return NAN;
    if (dtype == KILN_E5M2 && exponent == 31)
        return fraction ? NAN : sign * INFINITY;
    return sign * ldexp((exponent > 0) + (double)fraction / steps, (exponent ? exponent : 1) - bias);
}

static double values[2][256];

__attribute__((constructor)) static void tabulate(void) {
    for (int byte = 0; byte < 256; byte++) {
        values[0][byte] = defined_value(byte, KILN_E4M3);
        values[1][byte] = defined_value(byte, KILN_E5M2);
    }
}

double fp8_value(uint8_t byte, kiln_dtype dtype) {
    return values[dtype == KILN_E5M2][byte];
}

uint8_t fp8_nearest(double value, kiln_dtype dtype) {
    if (isnan(value))
        return 0x7f;
    int low = 0, high = dtype == KILN_E4M3 ? 0x7e : 0x7b;
    while (low < high) {
        const int middle = (low + high) / 2;
        const double halfway = (fp8_value(middle, dtype) + fp8_value(middle + 1, dtype)) / 2;
        if (fabs(value) < halfway || (fabs(value) == halfway && middle % 2 == 0))
            high = middle;
        else
            low = middle + 1;
    }
    return low | (signbit(value) ? 0x80 : 0);
}

uint8_t random_fp8(rng *random, kiln_dtype dtype) {
    double sum = 0;
    for (int i = 0; i < 3; i++)
        sum += random_between(random, -112, 112);
    return fp8_nearest(sum, dtype);
}
