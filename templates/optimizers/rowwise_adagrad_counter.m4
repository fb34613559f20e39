OPTIMIZER(rowwise_adagrad_counter)
SUMMARY("rowwise_adagrad whose rate and decay follow a fading count of each row's updates.")
PARAM(lr, 0.01f, lr >= 0)
PARAM(eps, 1e-8f, eps > 0)
PARAM(half_life, 1000.0f, half_life > 0)     // of the count, in steps
PARAM(l2_decay, 0.0f, l2_decay >= 0)         // Both of these are scaled by half_life / count,
PARAM(weight_decay, 0.0f, weight_decay >= 0) // so that rare rows decay more at each update.
PARAM(lazy_decay, 0.0f, lazy_decay >= 0)     // Decoupled, and makes up for the steps that a row missed.
PARAM(int64_t adjustment_iter, 0, adjustment_iter >= 0) // Rates and decay are adjusted after this step.
// For counts above tail_threshold, mode 0 speeds up rare rows, 1 slows them down, and 2 ignores h.
PARAM(int64_t learning_rate_mode, -1, -1 <= learning_rate_mode <= 2)
PARAM(tail_threshold, 0.0f, tail_threshold >= 0)
PARAM(adjustment_ub, 1.0f, adjustment_ub > 0)
PARAM(max_count, 1.0f, max_count >= 1)
ROW_STATE(h, int64_t last_step, count)
ROW_SUM(gg)
EACH(gg)
    const float decayed = g + l2_decay * w;
    SUM(gg, decayed * decayed);
ONCE
    const float elapsed = last_step > 0 ? fmaxf(step - last_step, 0) : 1;
    last_step = step;
    count = 1 + exp2f(-elapsed / half_life) * count;
    h += gg / dim;
    float rate = lr / (sqrtf(h) + eps), keep = 1;
    if (step > adjustment_iter) {
        keep = 1 - half_life / count * (l2_decay * rate + weight_decay * lr);
        if (learning_rate_mode >= 0 && count > tail_threshold) {
            const float rarity = fminf(fmaxf(powf(max_count / (count + 1), adjustment_ub), 1), 10);
            if (learning_rate_mode == 0) rate *= rarity;
            else if (learning_rate_mode == 1) rate /= rarity;
            else rate = lr / (sqrtf(adjustment_ub * count) + eps);
        }
        if (lazy_decay > 0) {
            const float missed = powf(1 - lr * lazy_decay, fminf(elapsed, step - adjustment_iter) - 1);
            rate *= missed;
            keep *= missed * (1 - lr * lazy_decay);
        }
    }
EACH(w)
    w = keep * w - rate * g;
END
