// Optimizers are found by name, and describe their own parameters and state.
#ifndef KILN_OPTIMIZER_H
#define KILN_OPTIMIZER_H

#include <kiln/runtime.h>
#include <stdbool.h>

enum { KILN_MAX_STATES = 7 };

typedef struct {
    const char *name;
    kiln_dtype dtype; // KILN_F32 or KILN_I64
    double initial;
    double low, high;                 // The valid range,
    bool excludes_low, excludes_high; // which includes its ends unless these say otherwise.
} kiln_parameter;

typedef struct {
    const char *name;
    kiln_dtype dtype; // KILN_F32, KILN_F16 or KILN_BF16; state per row may also be KILN_I64
    bool per_row;     // One value for a row, instead of one for each weight.
    double initial;
    const char *initial_parameter; // If not NULL, the parameter that gives the initial value instead.
} kiln_state;

typedef struct {
    const char *name;
    const char *summary;
    const kiln_parameter *parameters;
    int parameter_count;
    const kiln_state *states;
    int state_count;
    bool needs_whole_row; // It sums over a row or reads its width, so splitting columns changes it.
    const struct kiln_optimizer_code *code;
} kiln_optimizer;

KILN_API int kiln_optimizer_count(void);
KILN_API const kiln_optimizer *kiln_optimizer_at(int index); // NULL past the last
KILN_API kiln_status kiln_optimizer_find(const char *name, const kiln_optimizer **optimizer);

// Loads an optimizer that was built as a plug-in, and adds it to the list, in place of any earlier plug-in of
// that name. It stays valid until the process ends.
KILN_API kiln_status kiln_optimizer_load(const char *path, const kiln_optimizer **optimizer);

#endif
