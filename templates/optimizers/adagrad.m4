OPTIMIZER(adagrad)
SUMMARY("Adagrad with an accumulator for each weight.")
VERSUS_TORCH("Adagrad without lr_decay or weight_decay, where eps defaults to 1e-10.")
PARAM(lr, 0.01f, lr >= 0)
PARAM(eps, 1e-8f, eps > 0)
PARAM(initial_accumulator, 0.0f, initial_accumulator >= 0)
STATE(h = initial_accumulator)
EACH(h, w)
    h += g * g;
    w -= lr * g / (sqrtf(h) + eps);
END
