// One of the inclusions that instances.h makes.
#if KILN_BITS == 64
#    define wrapping uint64_t
#else
#    define wrapping uint32_t
#endif

#include KILN_FORMULAS
#include KILN_AFTER_FORMULAS

#undef KILN_FLOATING
#undef KILN_SUFFIX
#undef KILN_BITS
#undef number
#undef wrapping
