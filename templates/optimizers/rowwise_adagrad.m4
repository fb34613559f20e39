OPTIMIZER(rowwise_adagrad)
SUMMARY("Adagrad with one accumulator for the whole row.")
PARAM(lr, 0.01f, lr >= 0)
PARAM(eps, 1e-8f, eps > 0)
ROW_STATE(h)
ROW_SUM(gg)
EACH(gg)
    SUM(gg, g * g);
ONCE
    h += gg / dim;
    const float rate = lr / (sqrtf(h) + eps);
EACH(w)
    w -= rate * g;
END
