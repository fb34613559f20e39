// a - alpha * b, rounded once.
OPERATOR(sub)
PARAM(alpha, 1)
EXAMPLE(5, 3, 2)
VALUE(floats)
    return fma(-alpha, b, a);
VALUE(integers)
    return (wrapping)a - (wrapping)alpha * (wrapping)b;
END
