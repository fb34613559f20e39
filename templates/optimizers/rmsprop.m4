OPTIMIZER(rmsprop)
SUMMARY("RMSprop with L2 decay.")
VERSUS_TORCH("RMSprop without momentum or centering.")
PARAM(lr, 0.01f, lr >= 0)
PARAM(alpha, 0.99f, 0 <= alpha < 1)
PARAM(eps, 1e-8f, eps > 0)
PARAM(weight_decay, 0.0f, weight_decay >= 0)
STATE(v)
EACH(g, v, w)
    g += weight_decay * w;
    v = alpha * v + (1 - alpha) * g * g;
    w -= lr * g / (sqrtf(v) + eps);
END
