// The whole of Kiln's C interface.
#ifndef KILN_H
#define KILN_H

#include <kiln/binary.h>
#include <kiln/cache.h>
#include <kiln/embedding.h>
#include <kiln/gemm.h>
#include <kiln/primitives.h>
#include <kiln/runtime.h>

#endif
