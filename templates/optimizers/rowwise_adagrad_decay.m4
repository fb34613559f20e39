OPTIMIZER(rowwise_adagrad_decay)
SUMMARY("rowwise_adagrad with L2 decay (l2_decay), decoupled decay (weight_decay) "
        "and a limit on each row's norm (max_norm; 0 for none).")
PARAM(lr, 0.01f, lr >= 0)
PARAM(eps, 1e-8f, eps > 0)
PARAM(l2_decay, 0.0f, l2_decay >= 0)
PARAM(weight_decay, 0.0f, weight_decay >= 0)
PARAM(max_norm, 0.0f, max_norm >= 0)
ROW_STATE(h)
ROW_SUM(gg, ww)
EACH(g, gg)
    g += l2_decay * w;
    SUM(gg, g * g);
ONCE
    h += gg / dim;
    const float rate = lr / (sqrtf(h) + eps);
EACH(w, ww)
    w -= rate * g + lr * weight_decay * w;
    SUM(ww, w * w);
ONCE
    const float shrink = max_norm > 0 ? fminf(max_norm / sqrtf(ww), 1) : 1;
EACH(w)
    w *= shrink;
END
