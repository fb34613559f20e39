// a / b
OPERATOR(div)
EXAMPLE(-7, 2, -3.5)
VALUE(floats)
    return a / b;
END
