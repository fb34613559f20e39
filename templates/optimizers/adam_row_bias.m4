OPTIMIZER(adam_row_bias)
SUMMARY("adam that corrects its bias by each row's own number of updates.")
VERSUS_TORCH("AdamW with one parameter for each row, stepped only when that row has a gradient.")
PARAM(lr, 0.01f, lr >= 0)
PARAM(beta1, 0.9f, 0 <= beta1 < 1)
PARAM(beta2, 0.999f, 0 <= beta2 < 1)
PARAM(eps, 1e-8f, eps > 0)
PARAM(weight_decay, 0.0f, weight_decay >= 0)
STATE(m, v)
ROW_STATE(int64_t updates)
ONCE
    updates += 1;
    const float c1 = 1 / (1 - powf(beta1, updates));
    const float c2 = 1 / (1 - powf(beta2, updates));
EACH(m, v, w)
    m = beta1 * m + (1 - beta1) * g;
    v = beta2 * v + (1 - beta2) * g * g;
    w -= lr * (c1 * m / (sqrtf(c2 * v) + eps) + weight_decay * w);
END
