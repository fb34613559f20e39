OPTIMIZER(rowwise_rmsprop_ar)
SUMMARY("RMSprop with one average for the whole row, which shrinks a row by how long it went unused.")
PARAM(lr, 0.01f, lr >= 0)
PARAM(eps, 1e-8f, eps > 0)
PARAM(ema_beta, 0.99f, 0 <= ema_beta < 1)
PARAM(ar_alpha, 0.0f, ar_alpha >= 0)
PARAM(min_shrinkage, 0.1f, 0 <= min_shrinkage <= 1)
ROW_STATE(v, int64_t last_step)
ROW_SUM(gg)
EACH(gg)
    SUM(gg, g * g);
ONCE
    const float elapsed = last_step > 0 ? fmaxf(step - last_step, 0) : 1;
    last_step = step;
    v = ema_beta * v + (1 - ema_beta) * gg / dim;
    const float keep = fmaxf(1 - lr * ar_alpha * elapsed, min_shrinkage);
    const float rate = lr / (sqrtf(v) + eps);
EACH(w)
    w = keep * w - rate * g;
END
