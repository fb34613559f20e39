// The absolute error, with its corner rounded off up to beta.
OPERATOR(smooth_l1)
PARAM(beta, 1, beta >= 0)
REDUCIBLE
ULPS(4)
EXAMPLE(1, 1.5, 0.125)
EXAMPLE(1, 4, 2.5)
HELPERS(floats)
// With beta = 0 it is the sign of d, which is 0 at 0.
HELPER number TYPED(slope)(number d, number beta) {
    const number sign = d > 0 ? 1 : d < 0 ? -1 : d, inside = d / beta;
    return fabs(d) < beta ? inside : sign;
}
VALUE(floats)
    const number z = fabs(a - b), inside = z / beta * (z / 2);
    return z < beta ? inside : z - beta / 2;
GRADIENT(a)
    return TYPED(slope)(a - b, beta);
GRADIENT(b)
    return TYPED(slope)(b - a, beta);
END
