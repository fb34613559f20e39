OPTIMIZER(adadelta)
SUMMARY("Adadelta with L2 decay.")
VERSUS_TORCH("Adadelta.")
PARAM(lr, 1.0f, lr >= 0)
PARAM(rho, 0.9f, 0 <= rho <= 1)
PARAM(eps, 1e-6f, eps > 0)
PARAM(weight_decay, 0.0f, weight_decay >= 0)
STATE(v, u) // the running means of squared gradients and of squared steps
EACH(g, v, u, w)
    g += weight_decay * w;
    v = rho * v + (1 - rho) * g * g;
    const float delta = sqrtf((u + eps) / (v + eps)) * g;
    u = rho * u + (1 - rho) * delta * delta;
    w -= lr * delta;
END
