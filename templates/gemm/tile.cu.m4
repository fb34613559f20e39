// One tile shape of the Hopper kernel. TILE_M and TILE_N are defined on the command line.

// NUMBERED(text, first, count, line break): the text for each number I, with commas, eight to a line.
m4_define([<NUMBERED>], [<m4_pushdef([<I>], [<$2>])$1[<>]m4_popdef([<I>])m4_ifelse([<$3>], 1, [<>],
    [<,m4_ifelse(m4_eval([<$2 % 8>]), 7, [<$4>], [< >])NUMBERED([<$1>], m4_incr([<$2>]), m4_decr([<$3>]), [<$4>])>])>])

// MULTIPLY(rows, type): the wgmma instruction for that many rows of x, of that type.
m4_define([<MULTIPLY>], [<m4_pushdef([<COUNT>], m4_eval([<$1 / 2>]))
template <>
KILN_DEVICE void multiply<$1, KILN_[<>]KILN_UPPER([<$2>])>(float (&d)[COUNT], Matrix w, Matrix x, bool add) {
    asm volatile("{.reg .pred add; setp.ne.u32 add, %m4_eval(COUNT + 2), 0;"
                 "wgmma.mma_async.sync.aligned.m64n$1k32.f32.e4m3.$2 {"
                 "NUMBERED([<%I>], 0, COUNT, [<"
                 ">])"
                 "}, %COUNT, %m4_incr(COUNT), add, 1, 1;}"
                 : NUMBERED([<"+f"(d[I])>], 0, COUNT, [<
                   >])
                 : "l"(w.descriptor()), "l"(x.descriptor()), "r"(int(add)));
}
m4_popdef([<COUNT>])>])

m4_define([<MULTIPLY_BOTH>], [<MULTIPLY([<$1>], e4m3)MULTIPLY([<$1>], e5m2)>])

m4_divert(0)m4_dnl
// Generated from templates/gemm/tile.cu.m4 for a line of templates/gemm/tiles.m4. Edit those instead.
#include "gemm/hopper/kernel.cuh"

namespace kiln::hopper {
MULTIPLY_BOTH(TILE_M)m4_ifelse(m4_eval(TILE_M > 128), 1, [<MULTIPLY_BOTH(m4_eval(TILE_M / 2))>])
} // namespace kiln::hopper

extern "C" const kiln_hopper_tile kiln_gemm_tile_[<>]TILE_M[<x>]TILE_N = kiln::hopper::describe<TILE_M, TILE_N>();
