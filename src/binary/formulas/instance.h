// One of the inclusions that instances.h makes.
#if KILN_BITS == 64
#    define wrapping uint64_t
#else
#    define wrapping uint32_t
#endif

#include KILN_FORMULAS

#if !KILN_FLOATING && KILN_HAS_INTEGERS
// A zero divisor gives 0, without a branch. The back end reports it.
HELPER number TYPED(kiln_integer_value)(KILN_FORMULA_ARGUMENTS) {
    const bool by_zero = KILN_DIVIDES && b == 0;
    const number value = TYPED(kiln_value)(a, b | by_zero, dtype, kiln_constants);
    return by_zero ? 0 : value;
}
#endif

#include KILN_AFTER_FORMULAS

#undef KILN_FLOATING
#undef KILN_SUFFIX
#undef KILN_BITS
#undef number
#undef wrapping
