// a + alpha * b, rounded once.
OPERATOR(add)
PARAM(alpha, 1)
EXAMPLE(2, 3, 5)
VALUE(floats)
    return fma(alpha, b, a);
VALUE(integers)
    return (wrapping)a + (wrapping)alpha * (wrapping)b;
END
