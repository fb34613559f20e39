// The neighbour of a on the side of b, in the type that they are stored in.
OPERATOR(nextafter)
EXAMPLE(0.0, -0.0, -0.0)
HELPERS(floats)
#include "binary/formulas/bits.h"
VALUE(floats)
    const bool outward = (a == 0) | ((a < b) == (a > 0));
    const number next = copysign(TYPED(neighbour)(fabs(a), outward, dtype), a == 0 ? b : a);
    return a == b ? b : isnan(a) || isnan(b) ? a + b : next;
END
