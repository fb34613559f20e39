// The Hopper kernel, for any tile shape.
//
// A block stays resident and visits many tiles. One thread has the copy engine fill a ring of stages, three
// warps fetch scales and biases, and one or two warpgroups multiply and store.
//
// The tensor cores compute the transpose of y. They take 64 rows of one operand and any multiple of 8 of the
// other, and it is m that is small or odd in practice, so w is the first.
#pragma once

#include "gemm/hopper/output.cuh"

namespace kiln::hopper {

// The loaders' side of store_split_tile.
KILN_DEVICE void await_split_tile(const Arguments &a) {
    if (a.cluster.k > 1) {
        sync_cluster();
        sync_cluster();
    }
}

// This block's share of a tile's rows of x or w.
struct Share {
    const kiln_hopper_operand &operand;
    int sharers;
    int top = rank_among(sharers) * operand.box_rows;
    uint64_t policy = l2_policy(operand.read_once);

    KILN_DEVICE int stage_bytes() const {
        return sharers * operand.box_rows * STEP;
    }
    KILN_DEVICE void load(uint8_t (*rows)[STEP], int step, int tile_top, int batch, Barrier &full) const {
        const Box box = {step * STEP, tile_top + top, batch};
        if (sharers > 1)
            load_box_for_pair(rows[top], operand.map, box, full, policy);
        else
            load_box(rows, operand.map, box, full, policy);
    }
};

template <class T>
KILN_DEVICE void load_operands(const Arguments &a, typename T::Shared &shared) {
    const Share w = {a.w, 1}, x = {a.x, a.cluster.n};
    const Steps steps(a);
    Cursor<T> cursor;
    for_each_tile<T>(a, [&](Place place, uint32_t) {
        for (int step = steps.begin; step < steps.end; step++, cursor.advance()) {
            auto &stage = shared.stages[cursor.stage];
            Barrier &full = shared.full[cursor.stage];
            shared.empty[cursor.stage].wait(cursor.parity ^ 1);
            if (elect_one()) {
                full.arrive_expecting(w.stage_bytes() + x.stage_bytes());
                w.load(stage.w, step, place.column, place.batch, full);
                x.load(stage.x, step, place.row, place.batch, full);
            }
        }
        await_split_tile(a);
    });
    // The block must outlive its partner's last arrivals at its barriers.
    if (a.cluster.n > 1)
#pragma unroll 1
        for (int i = 0; i < T::STAGES; i++, cursor.advance())
            shared.empty[cursor.stage].wait(cursor.parity ^ 1);
}

template <class T>
KILN_DEVICE void load_factors(const Arguments &a, typename T::Shared &shared, int thread) {
    constexpr int TURNS = ((T::M > T::N ? T::M : T::N) + FACTOR_LOADERS - 1) / FACTOR_LOADERS;
    const kiln_gemm &gemm = a.gemm;
    for_each_tile<T>(a, [&](Place place, uint32_t parity) {
        // These wait in registers while the tile before is stored.
        float x_scale[TURNS], w_scale[TURNS], bias[TURNS];
#pragma unroll
        for (int turn = 0, i = thread; turn < TURNS; turn++, i += FACTOR_LOADERS) {
            const int64_t row = place.batch * gemm.m + min(place.row + min(i, T::M - 1), (int)gemm.m - 1);
            const int64_t column =
                place.batch * gemm.n + min(place.column + min(i, T::N - 1), (int)gemm.n - 1);
            x_scale[turn] = static_cast<const float *>(gemm.x_scale.data)[row];
            w_scale[turn] = static_cast<const float *>(gemm.w_scale.data)[column];
            bias[turn] = kiln_gemm_bias_at(&gemm, column);
        }
        shared.factors_empty.wait(parity ^ 1);
#pragma unroll
        for (int turn = 0, i = thread; turn < TURNS; turn++, i += FACTOR_LOADERS) {
            if (i < T::M)
                shared.factors.x_scale[i] = x_scale[turn];
            if (i < T::N) {
                shared.factors.w_scale[i] = w_scale[turn];
                shared.factors.bias[i] = bias[turn];
            }
        }
        if (thread == 0)
            shared.factors.place = place;
        shared.factors_full.arrive();
        await_split_tile(a);
    });
}

// A group's view of the ring of stages.
template <class T>
struct Reader {
    typename T::Shared &shared;
    int group;
    bool signals;    // A warp tells each block that fills a stage when it is done with it,
    uint32_t filler; // a lane for each.
    Cursor<T> cursor;

    KILN_DEVICE int acquire() {
        const int stage = cursor.stage;
        shared.full[stage].wait(cursor.parity);
        cursor.advance();
        return stage;
    }
    KILN_DEVICE void release(int stage) {
        if (signals)
            shared.empty[stage].arrive_in_block(filler);
    }
    // Starts one step, for ROWS rows of the tile from `top`.
    template <int ROWS, kiln_dtype X>
    KILN_DEVICE void multiply_step(float (&sums)[ROWS / 2], int stage, int top, bool add) {
        const Matrix start = Matrix::at(shared.stages).after(stage * sizeof(typename T::Stage));
        const Matrix w = start.after(group * SLAB * STEP), x = start.after((T::N + top) * STEP);
#pragma unroll
        for (int k = 0; k < STEP; k += 32)
            multiply<ROWS, X>(sums, w.after(k), x.after(k), add || k > 0);
    }
};

// The sums stay in the tensor cores' format, and each step starts before the last one ends.
template <class T, kiln_dtype X>
KILN_DEVICE void sum_fast(Reader<T> &reader, int steps, typename T::Sums &sums) {
    int previous = 0, step = 0;
    // Were the loop skippable, the sums would be copied while in flight, and ptxas would serialise them all.
#pragma unroll 1
    do {
        const int stage = reader.acquire();
        begin_multiplies();
        reader.template multiply_step<T::M, X>(sums, stage, 0, step > 0);
        end_multiplies();
        await_multiplies<1>();
        if (step > 0)
            reader.release(previous);
        previous = stage;
    } while (++step < steps);
    await_multiplies<0>();
    reader.release(previous);
    pin(sums);
}

// Each step starts from zero and is added in fp32, while the other group has the tensor cores. Registers
// hold only 128 rows of such a step beside the sums, so taller tiles go in halves.
template <class T, kiln_dtype X>
KILN_DEVICE void sum_accurately(Reader<T> &reader, int steps, typename T::Sums &sums) {
    constexpr int ROWS = T::M > 128 ? T::M / 2 : T::M;
#pragma unroll
    for (float &sum : sums)
        sum = 0;
    float part[ROWS / 2];
#pragma unroll 1
    do {
        const int stage = reader.acquire();
#pragma unroll
        for (int top = 0; top < T::M; top += ROWS) {
            pin(part);
            begin_multiplies();
            reader.template multiply_step<ROWS, X>(part, stage, top, false);
            end_multiplies();
            await_multiplies<0>();
            pin(part);
            if (top + ROWS == T::M)
                reader.release(stage);
#pragma unroll
            for (int i = 0; i < ROWS / 2; i++)
                sums[top / 2 + i] += part[i];
        }
    } while (--steps);
}

template <class T>
KILN_DEVICE void multiply_tiles(const Arguments &a, typename T::Shared &shared, int group) {
    const int lane = team_lane();
    const uint32_t filler = a.cluster.n > 1 ? lane : cluster_rank();
    Reader<T> reader = {shared, group, lane < a.cluster.n, filler};
    const Steps range(a);
    const int steps = range.end - range.begin;
    for_each_tile<T>(a, [&](Place, uint32_t parity) {
        const bool e5m2 = a.gemm.x.dtype == KILN_E5M2;
        typename T::Sums sums;
        if (a.gemm.sums == KILN_FAST_SUMS)
            e5m2 ? sum_fast<T, KILN_E5M2>(reader, steps, sums) : sum_fast<T, KILN_E4M3>(reader, steps, sums);
        else
            e5m2 ? sum_accurately<T, KILN_E5M2>(reader, steps, sums)
                 : sum_accurately<T, KILN_E4M3>(reader, steps, sums);

        shared.factors_full.wait(parity);
        if (a.cluster.k > 1)
            store_split_tile<T>(a, shared, group, sums);
        else
            store_tile<T>(a, shared, group, sums);
        shared.factors_empty.arrive();
    });
    await_stores<0>();
}

template <class T>
KILN_DEVICE void set_up(const Arguments &a, typename T::Shared &shared, int warp) {
    if (warp == 0 && elect_one()) {
        prefetch_map(a.w.map);
        prefetch_map(a.x.map);
#pragma unroll
        for (int stage = 0; stage < T::STAGES; stage++) {
            shared.full[stage].init(1);
            shared.empty[stage].init(T::GROUPS * GROUP / TEAM * a.cluster.n);
        }
        shared.factors_full.init(FACTOR_LOADERS);
        shared.factors_empty.init(T::GROUPS * GROUP);
        publish_barriers();
    }
    a.cluster.n > 1 ? sync_cluster() : __syncthreads();
}

template <class T>
KILN_KERNEL(T::THREADS, T::RESIDENT_BLOCKS)
gemm_kernel(KILN_ARGUMENTS(Arguments) a) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    extern __shared__ __align__(1024) char aligned_shared[];
    auto &shared = *reinterpret_cast<typename T::Shared *>(aligned_shared);
    // The shuffle shows the compiler that a whole warp takes the same branch.
    const int warp = shuffle((int)threadIdx.x / TEAM, 0), group = warp / (GROUP / TEAM);
    set_up<T>(a, shared, warp);
    await_previous_kernel();
    let_next_kernel_start();
    if (group == T::GROUPS) {
        if constexpr (T::MOVES_REGISTERS)
            give_up_registers<40>();
        if (warp % (GROUP / TEAM) == 0)
            load_operands<T>(a, shared);
        else
            load_factors<T>(a, shared, threadIdx.x % GROUP - TEAM);
    } else {
        if constexpr (T::MOVES_REGISTERS)
            take_registers<232>();
        multiply_tiles<T>(a, shared, group);
    }
#endif
}

template <int M, int N, class T = Tile<M, N>>
constexpr kiln_hopper_tile describe() {
    return {M, N, T::THREADS, T::RESIDENT_BLOCKS, T::STORE_ROWS, sizeof(typename T::Shared), gemm_kernel<T>};
}

} // namespace kiln::hopper
