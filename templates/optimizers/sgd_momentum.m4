OPTIMIZER(sgd_momentum)
SUMMARY("Gradient descent with momentum and L2 decay.")
VERSUS_TORCH("SGD without dampening or Nesterov's variant; momentum is on by default.")
PARAM(lr, 0.01f, lr >= 0)
PARAM(momentum, 0.9f, 0 <= momentum < 1)
PARAM(weight_decay, 0.0f, weight_decay >= 0)
STATE(m)
EACH(m, w)
    m = momentum * m + g + weight_decay * w;
    w -= lr * m;
END
