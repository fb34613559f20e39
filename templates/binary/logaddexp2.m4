// log2(2^a + 2^b)
OPERATOR(logaddexp2)
ULPS(4)
EXAMPLE(3, 3, 4)
EXAMPLE(-INFINITY, -INFINITY, -INFINITY)
HELPERS(floats)
#include "binary/formulas/logaddexp.h"
VALUE(floats)
    return TYPED(add_logarithms)(a, b, true);
END
