// The least common multiple of the magnitudes.
OPERATOR(lcm)
EXAMPLE(-12, 18, 36)
EXAMPLE(0, 0, 0)
HELPERS(integers)
#include "binary/formulas/gcd.h"
VALUE(integers)
    const wrapping x = TYPED(magnitude)(a), y = TYPED(magnitude)(b), divisor = TYPED(common_divisor)(x, y);
    return divisor ? x / divisor * y : 0;
END
