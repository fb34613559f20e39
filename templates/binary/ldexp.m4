// a * 2^b, for an integer b.
OPERATOR(ldexp)
INTEGER_B
EXAMPLE(3, 4, 48)
EXAMPLE(-3, -100000, -0.0)
HELPERS(floats)
#include "binary/formulas/bits.h"
VALUE(floats)
    return a * TYPED(power_of_two)(b);
EXCEPT(fabs(b) >= TYPED(exponent_bias)())
    return ldexp(a, b > 4096 ? 4096 : b < -4096 ? -4096 : (int)b);
END
