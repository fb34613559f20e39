// The greatest common divisor of the magnitudes.
OPERATOR(gcd)
EXAMPLE(-12, 18, 6)
EXAMPLE(0, 0, 0)
HELPERS(integers)
#include "binary/formulas/gcd.h"
VALUE(integers)
    return TYPED(common_divisor)(TYPED(magnitude)(a), TYPED(magnitude)(b));
END
