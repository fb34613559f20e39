OPTIMIZER(sgd)
SUMMARY("Plain gradient descent.")
VERSUS_TORCH("SGD without momentum or decay.")
PARAM(lr, 0.01f, lr >= 0)
EACH(w)
    w -= lr * g;
END
