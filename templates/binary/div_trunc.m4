// a / b, rounded toward zero.
OPERATOR(div_trunc)
VARIANT(div, rounding_mode, trunc)
DIVIDES
EXAMPLE(-7, 2, -3)
EXAMPLE(148, 37, 4)
HELPERS(integers)
#include "binary/formulas/division.h"
VALUE(floats)
    return trunc(a / b);
VALUE(integers)
    return TYPED(quotient)(a, b, dtype);
END
