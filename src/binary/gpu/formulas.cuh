// A generated GPU file includes this after its formulas for each working type, so that templates can find
// them.
namespace kiln {

#if KILN_FLOATING && KILN_HAS_FLOATS

static KILN_DEVICE number value(KILN_FORMULA_ARGUMENTS) {
    return TYPED(kiln_is_exception)(a, b, dtype, kiln_constants)
               ? TYPED(kiln_exception)(a, b, dtype, kiln_constants)
               : TYPED(kiln_value)(a, b, dtype, kiln_constants);
}

[[maybe_unused]] static KILN_DEVICE number derivative(KILN_FORMULA_ARGUMENTS) {
    return kiln_constants->formula == KILN_GRADIENT_A ? TYPED(kiln_gradient_a)(a, b, dtype, kiln_constants)
                                                      : TYPED(kiln_gradient_b)(a, b, dtype, kiln_constants);
}

#elif !KILN_FLOATING && KILN_HAS_INTEGERS

static KILN_DEVICE number value(KILN_FORMULA_ARGUMENTS) {
    return TYPED(kiln_integer_value)(a, b, dtype, kiln_constants);
}

#endif

} // namespace kiln
