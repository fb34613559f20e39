// Not for training: it uses the parts of the language that no shipped optimizer does.
OPTIMIZER(whole_language)
PARAM(lr, 0.25, 0 < lr <= 1)
PARAM(start, -0.5f, start < 0)
PARAM(int64_t period, 2, 1 <= period)
PER_STEP(int64_t phase, step % period)
PER_STEP(warm, fminf(step / 3.0f, 1) * lr)
STATE(bf16 m = start, f16 v = 0.5f, fixed = 2)
ROW_STATE(f16 mean = 1, bf16 spread, int64_t seen = 4000000000, float scale = lr)
ROW_SUM(total, squares)
ONCE
    seen++;
    const bool odd = (seen & 1) != 0 || !phase;
EACH(m, total)
    m += (g - m) / 2;
    SUM(total, m + 1); // Columns past the row's end must add nothing.
ONCE
    mean = total / dim;
    int visits = (int)(seen - 4000000000);
EACH(v, squares)
    float centred = m - mean;
    if (centred > 0) {
        const float square = centred * centred;
        SUM(squares, square);
    } else {
        centred *= -1;
    }
    v = 0.5 * v + tanhf(centred) * expf(-fabsf(w));
ONCE
    spread = log1pf(squares / dim) + cbrtf(visits) + expm1f(warm) * log2f(1 + dim) + logf(step);
    scale *= odd ? ceilf(1.5f) : floorf(1.5f);
EACH(w)
    w -= warm * fixed * scale * g / (v + spread);
END
