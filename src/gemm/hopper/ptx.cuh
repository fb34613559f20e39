// Hopper's instructions, under names that say what the kernel uses them for.
#pragma once

#include "gemm/hopper.h"
#include "runtime/gpu/kernel.cuh"

namespace kiln::hopper {

constexpr int GROUP = 128; // The threads of a warpgroup, which issue a wgmma together.

KILN_DEVICE uint32_t shared_address(const void *pointer) {
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

// Barrier 0 is __syncthreads.
KILN_DEVICE void sync_threads(int barrier, int threads) {
    asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

// True in one lane. The compiler knows as much, and keeps that lane's operands in uniform registers.
KILN_DEVICE bool elect_one() {
    uint32_t elected;
    asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}" : "=r"(elected));
    return elected;
}

template <int COUNT>
KILN_DEVICE void give_up_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}

template <int COUNT>
KILN_DEVICE void take_registers() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
}

// ---- Clusters. A launch without them has clusters of one block.

// CUDA's intrinsics for these three do not compile when older architectures are built too.
KILN_DEVICE uint32_t cluster_rank() {
    uint32_t rank;
    asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
    return rank;
}

KILN_DEVICE uint32_t grid_cluster() {
    uint32_t index;
    asm("mov.u32 %0, %%clusterid.x;" : "=r"(index));
    return index;
}

KILN_DEVICE uint32_t grid_clusters() {
    uint32_t count;
    asm("mov.u32 %0, %%nclusterid.x;" : "=r"(count));
    return count;
}

// Publishes nothing by itself: a full release would wait for a fence across the whole GPU.
KILN_DEVICE void sync_cluster() {
    asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait.acquire;" ::: "memory");
}

KILN_DEVICE void publish_shared_memory() {
    asm volatile("fence.release.sync_restrict::shared::cta.cluster;" ::: "memory");
}

KILN_DEVICE uint32_t address_in_block(const void *pointer, uint32_t rank) {
    uint32_t address;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(pointer)), "r"(rank));
    return address;
}

KILN_DEVICE float4 load_from_block(const float *pointer, uint32_t rank) {
    float4 v;
    asm volatile("ld.shared::cluster.v4.f32 {%0, %1, %2, %3}, [%4];"
                 : "=f"(v.x), "=f"(v.y), "=f"(v.z), "=f"(v.w)
                 : "r"(address_in_block(pointer, rank))
                 : "memory");
    return v;
}

// ---- A barrier in shared memory. Its phase ends when all threads, and all expected bytes, have arrived.

struct Barrier {
    uint64_t state;

    KILN_DEVICE void init(int arrivals) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals)
                     : "memory");
    }
    KILN_DEVICE void arrive() {
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
    }
    KILN_DEVICE void arrive_in_block(uint32_t rank) {
        asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(address_in_block(this, rank))
                     : "memory");
    }
    KILN_DEVICE void arrive_expecting(int bytes) {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)),
                     "r"(bytes)
                     : "memory");
    }
    // Waits for the end of a phase with this parity. A new barrier counts as having ended an odd one.
    KILN_DEVICE void wait(uint32_t parity) {
        uint32_t ended;
        do
            asm volatile(
                "{.reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p;}"
                : "=r"(ended)
                : "r"(shared_address(this)), "r"(parity)
                : "memory");
        while (!ended);
    }
};

KILN_DEVICE void publish_barriers() {
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

// ---- The copy engine (TMA). Loads fill what lies outside a matrix with zeros, and stores skip it.

struct Box {
    int column, row, batch;
};

KILN_DEVICE void prefetch_map(const kiln_tensor_map &map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// Whether L2 should drop the lines of a copy before others. The alternative must not be evict_normal: with
// it, blocks that read the same lines ran up to 40% slower on an H100.
KILN_DEVICE uint64_t l2_policy(bool drop_first) {
    uint64_t policy;
    if (drop_first)
        asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
    else
        asm("createpolicy.fractional.L2::evict_unchanged.b64 %0;" : "=l"(policy));
    return policy;
}

KILN_DEVICE void load_box(void *to, const kiln_tensor_map &map, Box box, Barrier &arrived, uint64_t policy) {
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
                 " [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(shared_address(to)),
                 "l"(&map), "r"(box.column), "r"(box.row), "r"(box.batch), "r"(shared_address(&arrived)),
                 "l"(policy)
                 : "memory");
}

// Blocks 0 and 1 both get the bytes, each at these addresses in its own shared memory.
KILN_DEVICE void load_box_for_pair(void *to, const kiln_tensor_map &map, Box box, Barrier &arrived,
                                   uint64_t policy) {
    asm volatile(
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
        ".L2::cache_hint [%0], [%1, {%2, %3, %4}], [%5], %6, %7;" ::"r"(shared_address(to)),
        "l"(&map), "r"(box.column), "r"(box.row), "r"(box.batch), "r"(shared_address(&arrived)),
        "h"(uint16_t{0b11}), "l"(policy)
        : "memory");
}

KILN_DEVICE void store_box(const kiln_tensor_map &map, Box box, const void *from, uint64_t policy) {
    asm volatile(
        "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group.L2::cache_hint [%0, {%1, %2, %3}], [%4], %5;"
        "cp.async.bulk.commit_group;" ::"l"(&map),
        "r"(box.column), "r"(box.row), "r"(box.batch), "r"(shared_address(from)), "l"(policy)
        : "memory");
}

// Waits until all but this thread's latest stores have read their shared memory.
template <int LATEST>
KILN_DEVICE void await_stores() {
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(LATEST) : "memory");
}

// Orders this thread's accesses to shared memory before the copy engine's.
KILN_DEVICE void hand_over_to_copies() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Stores four 8 by 8 matrices of 16-bit elements, transposed. Lane 8 i + j gives row j of matrix i.
KILN_DEVICE void store_transposed(void *row, const uint32_t (&pairs)[4]) {
    asm volatile(
        "stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(shared_address(row)),
        "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])
        : "memory");
}

// ---- Tensor cores

// Rows of 128 bytes with the 128-byte swizzle, in groups of 8 that lie 1024 bytes apart.
struct Matrix {
    uint32_t address_in_16s;

    KILN_DEVICE static Matrix at(const void *pointer) {
        return {shared_address(pointer) % (1 << 18) / 16};
    }
    KILN_DEVICE Matrix after(int bytes) const {
        return {address_in_16s + bytes / 16};
    }
    KILN_DEVICE uint64_t descriptor() const {
        constexpr uint64_t swizzle_128 = uint64_t{1} << 62, group_stride = uint64_t{1024 / 16} << 32;
        return swizzle_128 | group_stride | address_in_16s;
    }
};

// Starts sums (+)= w * transpose(x), for 64 rows of w, ROWS of x and 32 elements of k. Each operand of the
// instruction must be spelled out, so templates/gemm/tile.cu.m4 writes the definitions.
template <int ROWS, kiln_dtype X>
KILN_DEVICE void multiply(float (&sums)[ROWS / 2], Matrix w, Matrix x, bool add);

KILN_DEVICE void begin_multiplies() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

KILN_DEVICE void end_multiplies() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int LATEST>
KILN_DEVICE void await_multiplies() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(LATEST) : "memory");
}

// The compiler cannot see that sums change until they are awaited: this keeps their readers behind that.
template <int COUNT>
KILN_DEVICE void pin(float (&sums)[COUNT]) {
#pragma unroll
    for (float &sum : sums)
        asm volatile("" : "+f"(sum)::"memory");
}

} // namespace kiln::hopper
