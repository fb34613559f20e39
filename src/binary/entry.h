// An operator's entry in the registry, which is generated from its template.
#pragma once

#include "binary/constants.h"
#include "runtime/array.h"
#include "runtime/isa.h"

#define KILN_FLOATING_TYPES (KILN_REAL_TYPES | KILN_TYPE(KILN_F64))
#define KILN_INTEGER_TYPES (KILN_INDEX_TYPES | KILN_TYPE(KILN_I8) | KILN_TYPE(KILN_I16) | KILN_TYPE(KILN_U8))

// CPU kernels take whole chunks. With no scalar loop for a remainder, position cannot change a result.
enum { KILN_BINARY_CHUNK = 64 };

// Contiguous elements of one tensor.
typedef struct {
    void *data;
    kiln_dtype dtype;
    bool repeats; // It is one chunk, which stands for all.
} kiln_strip;

typedef void kiln_binary_cpu_kernel(const kiln_strip strips[KILN_SLOTS], int count,
                                    const kiln_binary_constants *constants);

// Returns a kernel that takes kiln_binary_arguments.
typedef const void *kiln_binary_gpu_kernel(kiln_dtype dtype, kiln_formula formula);

typedef struct {
    double a, b, result;
    int line;
} kiln_binary_example;

typedef struct {
    kiln_binary_operator op;
    const char *source;
    bool divides, costly;
    bool (*allows)(int parameter, double value);
    const kiln_binary_example *examples;
    int example_count;
    kiln_binary_cpu_kernel *cpu[KILN_ISAS];
    kiln_binary_gpu_kernel *gpu;
} kiln_binary_entry;

KILN_EXTERN const kiln_binary_entry *const kiln_binary_entries[];
KILN_EXTERN const int kiln_binary_entry_count;

// NULL unless `op` came from the registry.
KILN_EXTERN const kiln_binary_entry *kiln_binary_entry_of(const kiln_binary_operator *op);
