// The Hurwitz zeta function: the sum of (b + k)^-a over k = 0, 1, 2, ...
OPERATOR(zeta)
COSTLY
ULPS(4)
EXAMPLE(2, 1, 1.6449340668482264)
EXAMPLE(1.5, 10, 0.64866163194157042)
EXAMPLE(3, -0.25, -61.34868339183118)
EXAMPLE(3, INFINITY, 0.0)
EXAMPLE(NAN, -INFINITY, NAN)
EXAMPLE(0.5, 1, NAN)
HELPERS(floats)
#include "binary/formulas/zeta.h"
VALUE(floats)
    return TYPED(zeta_series)(a, b);
EXCEPT(!((a > 1) & (a < (number)INFINITY) & (b > 0) & (b < (number)INFINITY)))
    return (number)zeta_elsewhere((double)a, (double)b);
END
