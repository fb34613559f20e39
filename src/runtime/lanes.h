// How many floats the widest vector holds, in the instruction set being compiled for.
#pragma once

#if defined(__AVX512F__)
#    define KILN_LANES 16
#elif defined(__AVX2__)
#    define KILN_LANES 8
#else
#    define KILN_LANES 4
#endif
