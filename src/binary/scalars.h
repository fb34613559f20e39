// Scalar operands and parameters, checked and brought to the working type.
#pragma once

#include "binary/entry.h"

// A real number in the working type of `dtype`. For an integer type it must be whole.
kiln_number kiln_number_from(double value, kiln_dtype dtype);

kiln_status kiln_read_scalar(const char *name, kiln_scalar scalar, kiln_dtype dtype, kiln_number *number);

// Fills constants->parameters for constants->dtype.
kiln_status kiln_read_settings(const kiln_binary_entry *entry, const kiln_binary_call *call,
                               kiln_binary_constants *constants);
