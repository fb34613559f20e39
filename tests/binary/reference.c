#include "binary/reference.h"

#include "harness/values.h"

#include <math.h>
#include <string.h>

// A double has over twice the digits of a float, so one operation may be rounded twice without harm.
static double work(real_arguments x, double value) {
    return x.dtype == KILN_F64 ? value : (float)value;
}

static double fused(real_arguments x, double alpha) {
    return x.dtype == KILN_F64 ? fma(alpha, x.b, x.a) : fmaf((float)alpha, (float)x.b, (float)x.a);
}

static int needs_carry(real_arguments x) {
    return fmod(x.a, x.b) != 0 && (fmod(x.a, x.b) < 0) != (x.b < 0);
}

static double python_floor_division(real_arguments x) {
    if (x.b == 0)
        return x.a / x.b;
    const double d = work(x, work(x, work(x, x.a - fmod(x.a, x.b)) / x.b) - needs_carry(x));
    if (d == 0)
        return copysign(0, x.a / x.b);
    return d - floor(d) > 0.5 ? floor(d) + 1 : floor(d);
}

static double python_remainder(real_arguments x) {
    const double r = fmod(x.a, x.b);
    return r == 0 ? copysign(0, x.b) : needs_carry(x) ? work(x, r + x.b) : r;
}

static double neighbour(real_arguments x) {
    if (x.a == x.b || isnan(x.a) || isnan(x.b))
        return x.a == x.b ? x.b : NAN;
    if (x.dtype == KILN_F64)
        return nextafter(x.a, x.b);
    if (isinf(x.a))
        return copysign(x.dtype == KILN_F16    ? 65504
                        : x.dtype == KILN_BF16 ? 0x1.fep127
                                               : 0x1.fffffep127,
                        x.a);
    const double next = x.a + copysign(ulp_at(x.dtype, nextafter(x.a, x.b)), x.b - x.a);
    return next == 0 ? copysign(0, x.a) : next;
}

static long double distance(real_arguments x) {
    return isinf(work(x, x.a - x.b)) ? INFINITY : fabsl((long double)x.a - x.b);
}

static long double huber_loss(long double z, long double delta) {
    return z < delta ? z * z / 2 : delta * (z - delta / 2);
}

static long double times_logarithm(real_arguments x, long double logarithm) {
    return isnan(x.b) ? NAN : x.a == 0 ? 0 : x.a * logarithm;
}

static real_result sum_of_logarithms(real_arguments x, long double log_of_base) {
    if (!isfinite(x.a) || !isfinite(x.b))
        return (real_result){isnan(x.a) || isnan(x.b) ? NAN : fmax(x.a, x.b)};
    const long double rise = log1pl(expl(-fabsl((long double)x.a - x.b) * log_of_base)) / log_of_base;
    return (real_result){fmax(x.a, x.b) + rise, rise};
}

// Far more terms than the library takes, and then a short Euler-Maclaurin tail.
static long double plain_zeta(long double x, long double q) {
    static const long double bernoulli[] = {1.0L / 6,   -1.0L / 30, 1.0L / 42,
                                            -1.0L / 30, 5.0L / 66,  -691.0L / 2730};
    long double sum = 0;
    for (int k = 0; k < 32; k++)
        sum += powl(q + k, -x);
    const long double w = q + 32;
    long double term = powl(w, 1 - x) / (x - 1);
    sum += term + powl(w, -x) / 2;
    for (int j = 1; j <= 6 && term != 0; j++) {
        term *= (x + 2 * j - 3) * (x + 2 * j - 2) / (2 * j * (2 * j - 1) * w * w);
        sum += bernoulli[j - 1] * term;
    }
    return sum;
}

static real_result hurwitz_zeta(double x, double q) {
    if (isnan(x) || isnan(q) || x < 1)
        return (real_result){NAN};
    if (x == 1 || (q <= 0 && q == floor(q)))
        return (real_result){INFINITY};
    if (q < 0 && x != floor(x))
        return (real_result){NAN};
    if (isinf(x) || isinf(q))
        return (real_result){q > 1 ? 0 : q == 1 ? 1 : INFINITY};
    if (q > 0)
        return (real_result){plain_zeta(x, q)};
    const long double above = (long double)q - floor(q), below = ceil(q) - (long double)q;
    const long double beyond = plain_zeta(x, 1 - (long double)q), right = plain_zeta(x, above),
                      left = plain_zeta(x, below);
    if (fmod(x, 2) == 0)
        return (real_result){right + left - beyond};
    if (above == below)
        return (real_result){beyond};
    if (isinf(right + left))
        return (real_result){above < below ? INFINITY : -INFINITY};
    // Near half-integers it is this reference that cancels; other tests have mpmath's values there.
    return (real_result){right - left + beyond, fmaxl(beyond, fminl(right, left) / 256)};
}

#define REAL(name, ...)                                                                                      \
    static real_result real_##name(real_arguments x) {                                                       \
        return (real_result){__VA_ARGS__};                                                                   \
    }
REAL(add, fused(x, x.parameter))
REAL(sub, fused(x, -x.parameter))
REAL(mul, work(x, (x.a * x.b)))
REAL(div, work(x, x.a / x.b))
REAL(div_trunc, trunc(work(x, x.a / x.b)))
REAL(div_floor, work(x, python_floor_division(x)))
REAL(remainder, python_remainder(x))
REAL(fmod, fmod(x.a, x.b))
REAL(mse, distance(x) * distance(x))
REAL(huber, huber_loss(distance(x), x.parameter))
REAL(smooth_l1, x.parameter == 0 ? distance(x) : huber_loss(distance(x), x.parameter) / x.parameter)
REAL(xlogy, times_logarithm(x, logl(x.b)))
REAL(xlog1py, times_logarithm(x, log1pl(x.b)))
REAL(ldexp, work(x, ldexp(x.a, (int)fmax(-9999, fmin(x.b, 9999)))))
REAL(atan2, atan2l(x.a, x.b))
REAL(hypot, hypotl(x.a, x.b))
REAL(copysign, copysign(x.a, x.b))
REAL(nextafter, neighbour(x))
REAL(heaviside, x.a == 0 ? x.b : x.a > 0)

static real_result real_logaddexp(real_arguments x) {
    return sum_of_logarithms(x, 1);
}
static real_result real_logaddexp2(real_arguments x) {
    return sum_of_logarithms(x, logl(2));
}
static real_result real_zeta(real_arguments x) {
    real_result result = hurwitz_zeta(x.a, x.b);
    if (x.dtype == KILN_F64 && x.b < 0) // The bound is twice as wide there.
        result.magnitude = 2 * fmaxl(result.magnitude, fabsl(result.value));
    return result;
}

static __int128 euclid(__int128 a, __int128 b) {
    while (b != 0) {
        const __int128 rest = a % b;
        a = b;
        b = rest;
    }
    return a < 0 ? -a : a;
}

#define INTEGER(name, expression)                                                                            \
    static __int128 integer_##name(__int128 a, __int128 b, __int128 alpha) {                                 \
        return expression;                                                                                   \
    }
INTEGER(add, a + alpha * b)
INTEGER(sub, a - alpha * b)
INTEGER(mul, (a * b))
INTEGER(div_trunc, b ? a / b : 0)
INTEGER(fmod, b ? a % b : 0)
INTEGER(remainder, b ? (a % b + b) % b : 0)
INTEGER(div_floor, b ? (a - integer_remainder(a, b, 0)) / b : 0)
INTEGER(heaviside, a == 0 ? b : a > 0)
INTEGER(gcd, euclid(a, b))
INTEGER(lcm, a == 0 || b == 0 ? 0 : euclid((a * b), 0) / euclid(a, b))

static const reference references[] = {
    {"add", real_add, integer_add},
    {"atan2", real_atan2},
    {"copysign", real_copysign},
    {"div", real_div},
    {"div_floor", real_div_floor, integer_div_floor},
    {"div_trunc", real_div_trunc, integer_div_trunc},
    {"fmod", real_fmod, integer_fmod},
    {"gcd", NULL, integer_gcd},
    {"heaviside", real_heaviside, integer_heaviside},
    {"huber", real_huber},
    {"hypot", real_hypot},
    {"lcm", NULL, integer_lcm},
    {"ldexp", real_ldexp},
    {"logaddexp", real_logaddexp},
    {"logaddexp2", real_logaddexp2},
    {"mse", real_mse},
    {"mul", real_mul, integer_mul},
    {"nextafter", real_nextafter},
    {"remainder", real_remainder, integer_remainder},
    {"smooth_l1", real_smooth_l1},
    {"sub", real_sub, integer_sub},
    {"xlog1py", real_xlog1py},
    {"xlogy", real_xlogy},
    {"zeta", real_zeta},
};

const reference *reference_for(const char *name) {
    for (size_t i = 0; i < sizeof references / sizeof references[0]; i++)
        if (strcmp(name, references[i].name) == 0)
            return &references[i];
    return NULL;
}
