m4_define([<KILN_UNUSED>], [<KILN_IF([<$1>], [<>], [<HELPER $2 TYPED($3)(KILN_FORMULA_ARGUMENTS) { return 0; }
>])>])
KILN_BEGIN([<The formulas>])
// binary/formulas/instances.h includes this once for each working type.
#define KILN_HAS_FLOATS KILN_FLAG(VALUE_floats)
#define KILN_HAS_INTEGERS KILN_FLAG(VALUE_integers)
#define KILN_HAS_GRADIENTS KILN_FLAG(GRADIENT)
#define KILN_REDUCIBLE KILN_FLAG(REDUCIBLE)
#define KILN_DIVIDES KILN_FLAG(DIVIDES)
#define KILN_INTEGER_B KILN_FLAG(INTEGER_B)
#define KILN_COSTLY KILN_FLAG(COSTLY)
#define KILN_EXACT KILN_IF(ULPS, 0, 1)

#if KILN_FLOATING // What the template leaves out is never used.
KILN_UNUSED(EXCEPT, bool, kiln_is_exception)m4_dnl
KILN_UNUSED(EXCEPT, number, kiln_exception)m4_dnl
KILN_UNUSED(GRADIENT_a, number, kiln_gradient_a)m4_dnl
KILN_UNUSED(GRADIENT_b, number, kiln_gradient_b)m4_dnl
#endif
m4_undivert(1)m4_dnl
