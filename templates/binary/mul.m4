// a * b
OPERATOR(mul)
EXAMPLE(6, 7, 42)
VALUE(floats)
    return a * b;
VALUE(integers)
    return (wrapping)a * (wrapping)b;
END
