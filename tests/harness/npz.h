// Arrays that NumPy saved, from a folder of reference data: $KILN_SHARED, or else ../shared.
#pragma once

#include "harness/test.h"

// The array `name`, flattened, in host memory. Skips the test if the file cannot be read.
kiln_array npz_array(test *t, const char *file, const char *name);
