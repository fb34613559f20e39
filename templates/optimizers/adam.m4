OPTIMIZER(adam)
SUMMARY("Adam with decoupled weight decay.")
VERSUS_TORCH("AdamW, but decay is off by default. Adam adds its decay to the gradient; "
             "SparseAdam adds eps before the bias correction.")
PARAM(lr, 0.01f, lr >= 0)
PARAM(beta1, 0.9f, 0 <= beta1 < 1)
PARAM(beta2, 0.999f, 0 <= beta2 < 1)
PARAM(eps, 1e-8f, eps > 0)
PARAM(weight_decay, 0.0f, weight_decay >= 0)
PER_STEP(c1, 1 / (1 - powf(beta1, step)))
PER_STEP(c2, 1 / (1 - powf(beta2, step)))
STATE(m, v)
EACH(m, v, w)
    m = beta1 * m + (1 - beta1) * g;
    v = beta2 * v + (1 - beta2) * g * g;
    w -= lr * (c1 * m / (sqrtf(c2 * v) + eps) + weight_decay * w);
END
