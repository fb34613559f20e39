// Half the squared error up to delta, and a straight line from there on.
OPERATOR(huber)
PARAM(delta, 1, delta > 0)
REDUCIBLE
ULPS(4)
EXAMPLE(1, 1.5, 0.125)
EXAMPLE(1, 4, 2.5)
VALUE(floats)
    const number z = fabs(a - b);
    return z < delta ? z / 2 * z : delta * (z - delta / 2);
GRADIENT(a)
    return fabs(a - b) > delta ? copysign(delta, a - b) : a - b;
GRADIENT(b)
    return fabs(b - a) > delta ? copysign(delta, b - a) : b - a;
END
