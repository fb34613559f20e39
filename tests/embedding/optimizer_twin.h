// Included by each optimizer's generated twin, in which a template's floats are doubles.
#pragma once

#include "embedding/optimizer_trial.h"

#define float double
#define cbrtf __builtin_cbrt
#define ceilf __builtin_ceil
#define copysignf __builtin_copysign
#define exp2f __builtin_exp2
#define expf __builtin_exp
#define expm1f __builtin_expm1
#define fabsf __builtin_fabs
#define floorf __builtin_floor
#define fmaxf __builtin_fmax
#define fminf __builtin_fmin
#define log1pf __builtin_log1p
#define log2f __builtin_log2
#define logf __builtin_log
#define powf __builtin_pow
#define sqrtf __builtin_sqrt
#define tanhf __builtin_tanh
