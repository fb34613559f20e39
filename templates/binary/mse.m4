// The squared error.
OPERATOR(mse)
REDUCIBLE
ULPS(3)
EXAMPLE(1, 4, 9)
VALUE(floats)
    return (a - b) * (a - b);
GRADIENT(a)
    return 2 * (a - b);
GRADIENT(b)
    return 2 * (b - a);
END
