// The kernel of a generated GPU file, which includes this after its formulas.
#pragma once

#include "binary/gpu/block_sum.cuh"
#include "binary/gpu/run.cuh"

namespace kiln {
namespace {

// Out of line, like the other rare paths: a thread's elements share one copy.
[[maybe_unused]] __device__ __attribute__((noinline)) void
report_zero_divisors(const kiln_binary_arguments &arguments, uint32_t first, uint32_t last, uint32_t zeros) {
    const Span out = {arguments.tensors[KILN_SLOT_OUT], first, last};
#pragma unroll 1
    for (uint32_t i = 0; zeros >> i && i <= last; i++)
        if (zeros >> i & 1)
            report_fault(arguments.faults, KILN_FAULT_DIVISOR, arguments.out_offset + out.offset(i), 0);
}

template <kiln_dtype DTYPE, bool GRADIENT>
struct Elementwise {
    using Number = typename Format<DTYPE>::Number;
    static constexpr int RUN = Format<DTYPE>::RUN;
    static constexpr bool FLOATING = Number(0.5) != 0, HALF = DTYPE == KILN_F16 || DTYPE == KILN_BF16;
    static constexpr bool DIVIDES = KILN_DIVIDES && !FLOATING,
                          REDUCES = KILN_REDUCIBLE && FLOATING && !GRADIENT;

    const kiln_binary_arguments &arguments;
    kiln_place place;
    uint32_t last; // in the loop that the run follows, counted from the run's start

    KILN_DEVICE Span span_of(kiln_slot slot) const {
        return {arguments.tensors[slot], place.offsets[slot], last};
    }

    KILN_DEVICE void load(bool packed, Number (&a)[RUN], Number (&b)[RUN], Number (&upstream)[RUN]) const {
        Run<DTYPE> a_run(span_of(KILN_SLOT_A), packed), b_run(span_of(KILN_SLOT_B), packed),
            upstream_run(span_of(KILN_SLOT_UPSTREAM), false);
        a_run.fetch();
        if constexpr (GRADIENT)
            upstream_run.fetch();
        if constexpr (KILN_INTEGER_B) {
            load_integers(span_of(KILN_SLOT_B), arguments.b_dtype, b);
        } else {
            b_run.fetch();
            b_run.template unpack<KILN_EXACT>(b);
        }
        a_run.template unpack<KILN_EXACT>(a);
        if constexpr (GRADIENT)
            upstream_run.template unpack<false>(upstream);
    }

    KILN_DEVICE Number compute(Number a, Number b, Number upstream) const {
        const kiln_binary_constants *constants = &arguments.constants;
#if KILN_HAS_GRADIENTS
        if constexpr (GRADIENT)
            return upstream * number_as<Number>(constants->scale) * derivative(a, b, DTYPE, constants);
#endif
        return value(a, b, DTYPE, constants);
    }

    // A float is ample for the sum of one 16-bit run, and their mean cannot overflow it.
    KILN_DEVICE double sum_of(const Number (&results)[RUN]) const {
        Number mean = 0;
        double sum = 0;
#pragma unroll
        for (uint32_t i = 0; i < RUN; i++) {
            if (HALF && i <= last)
                mean += results[i] * (Number(1) / RUN);
            else if (i <= last)
                sum += (double)results[i];
        }
        return HALF ? (double)mean * RUN : sum;
    }

    // Stores the run, or adds it to `sum`.
    KILN_DEVICE void process(double &sum) const {
        Number a[RUN], b[RUN], upstream[RUN] = {}, results[RUN];
        // A thread of 16-bit floats has few instructions to spare, so its commonest case gets straight code.
        if (HALF && !KILN_INTEGER_B && arguments.both_packed && last >= RUN - 1)
            load(true, a, b, upstream);
        else
            load(false, a, b, upstream);
        uint32_t zeros = 0;
#pragma unroll
        for (int i = 0; i < RUN; i++) {
            results[i] = compute(a[i], b[i], upstream[i]);
            zeros |= (uint32_t)(DIVIDES && b[i] == 0) << i;
        }
        if (REDUCES && arguments.partial_sums)
            sum += sum_of(results);
        else
            Run<DTYPE>(span_of(KILN_SLOT_OUT), false).store(results);
        if constexpr (DIVIDES)
            if (zeros)
                report_zero_divisors(arguments, place.offsets[KILN_SLOT_OUT], last, zeros);
    }
};

// As many as the formulas allow without spilling registers: they keep the loads in flight.
template <bool GRADIENT>
constexpr int RESIDENT_BLOCKS = KILN_COSTLY ? 3
                                : GRADIENT  ? 5
                                            : 6;

template <kiln_dtype DTYPE, bool GRADIENT>
KILN_KERNEL(KILN_BINARY_THREADS, RESIDENT_BLOCKS<GRADIENT>)
elementwise(KILN_ARGUMENTS(kiln_binary_arguments) arguments) {
    using Thread = Elementwise<DTYPE, GRADIENT>;
    if (Thread::REDUCES && arguments.partial_sums)
        let_next_kernel_start();
    double sum = 0;
#pragma unroll 1
    for (uint32_t run = (uint32_t)grid_thread(); run < arguments.runs; run += (uint32_t)grid_threads()) {
        const kiln_place place = locate(arguments, run);
        if (place.along >= arguments.along_size || place.across >= arguments.across_size)
            continue;
        Thread{arguments, place, (arguments.along_size - 1 - place.along) >> arguments.spacing_bits}.process(
            sum);
    }
    if constexpr (Thread::REDUCES) {
        if (!arguments.partial_sums)
            return;
        sum = block_sum<KILN_BINARY_THREADS>(sum);
        double *partial_sum = &arguments.partial_sums[blockIdx.x];
        if (threadIdx.x == 0)
            *partial_sum = arguments.adds_to_sums ? *partial_sum + sum : sum;
    }
}

template <kiln_dtype DTYPE, bool GRADIENT = false>
const void *kernel() {
    void (*typed)(KILN_PARAMETER(kiln_binary_arguments)) = elementwise<DTYPE, GRADIENT>;
    return reinterpret_cast<const void *>(typed);
}

} // namespace
} // namespace kiln
