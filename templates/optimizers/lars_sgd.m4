OPTIMIZER(lars_sgd)
SUMMARY("Momentum descent whose step for each row is scaled to the row's norm.")
PARAM(lr, 0.01f, lr >= 0)
PARAM(momentum, 0.9f, 0 <= momentum < 1)
PARAM(eta, 0.001f, eta > 0)
PARAM(weight_decay, 0.0f, weight_decay >= 0)
STATE(m)
ROW_SUM(ww, gg)
EACH(ww, gg)
    SUM(ww, w * w);
    SUM(gg, g * g);
ONCE
    const float w_norm = sqrtf(ww), step_norm = sqrtf(gg) + weight_decay * w_norm;
    const float trust = w_norm > 0 && step_norm > 0 ? w_norm / step_norm : 1;
EACH(m, w)
    m = momentum * m + lr * eta * trust * (g + weight_decay * w);
    w -= m;
END
