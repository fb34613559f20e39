OPTIMIZER(ftrl)
SUMMARY("FTRL-Proximal, whose l1 makes weights exactly 0. It derives each weight from z and n, "
        "so a row's first update discards most of its initial value.")
PARAM(lr, 0.01f, lr > 0)
PARAM(beta, 0.0f, beta >= 0)
PARAM(l1, 0.0f, l1 >= 0)
PARAM(l2, 0.0f, l2 >= 0)
PARAM(initial_accumulator, 0.1f, initial_accumulator > 0)
PER_STEP(inverse_lr, 1 / lr)
STATE(z, n = initial_accumulator)
EACH(z, n, w)
    const float old_root = sqrtf(n);
    n += g * g;
    const float root = sqrtf(n);
    const float growth = g * g / (root + old_root); // root - old_root, without the cancellation
    z += g - growth * inverse_lr * w;
    w = copysignf(fmaxf(fabsf(z) - l1, 0), -z) / ((beta + root) * inverse_lr + l2);
END
