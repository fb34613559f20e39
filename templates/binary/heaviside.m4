// The step function of a, which is b at 0. As in PyTorch, it is 0 at NaN.
OPERATOR(heaviside)
EXAMPLE(0, 7, 7)
EXAMPLE(5, 7, 1)
EXAMPLE(NAN, 7, 0)
VALUE(floats, integers)
    return a == 0 ? b : a > 0 ? 1 : 0;
END
