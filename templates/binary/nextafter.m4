// The neighbour of a on the side of b, in the type that they are stored in.
OPERATOR(nextafter)
EXAMPLE(0.0, -0.0, -0.0)
HELPERS(floats)
#include "binary/formulas/bits.h"
VALUE(floats)
    const wrapping bits = TYPED(encode)(fabs(a), dtype);
    const bool outward = bits == 0 || (a < b) == (a > 0);
    const number next = copysign(TYPED(decode)(outward ? bits + 1 : bits - 1, dtype), bits == 0 ? b - a : a);
    return a == b ? b : isnan(a) || isnan(b) ? a + b : next;
END
