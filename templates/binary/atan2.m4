// The angle of the point (b, a).
OPERATOR(atan2)
ULPS(4)
EXAMPLE(1, -1, 2.356194490192345)
VALUE(floats)
    return atan2(a, b);
END
