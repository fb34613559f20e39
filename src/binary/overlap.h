// Whether strided tensors share memory. Views that only interleave, as even and odd elements do, do not.
#pragma once

#include "binary/tensor.h"

// Both take tensors that have passed kiln_require_tensor.
kiln_status kiln_require_distinct_elements(const char *name, const kiln_tensor *tensor);
kiln_status kiln_require_apart(const char *name, const kiln_tensor *tensor, const char *other_name,
                               const kiln_tensor *other);
