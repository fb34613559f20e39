OPTIMIZER(lion)
SUMMARY("Lion, which steps by the sign of the momentum, with decoupled decay.")
PARAM(lr, 1e-4f, lr >= 0)
PARAM(beta1, 0.9f, 0 <= beta1 < 1)
PARAM(beta2, 0.99f, 0 <= beta2 < 1)
PARAM(weight_decay, 0.0f, weight_decay >= 0)
STATE(m)
EACH(m, w)
    const float blend = beta1 * m + (1 - beta1) * g;
    const float sign = blend == 0 ? 0 : copysignf(1, blend);
    w -= lr * (sign + weight_decay * w);
    m = beta2 * m + (1 - beta2) * g;
END
