m4_divert(0)m4_dnl
// Generated from templates/gemm/tiles.m4. Edit that instead.
#include "gemm/hopper.h"

#if KILN_HAS_HOPPER
KILN_FOR([<NAME>], [<extern const kiln_hopper_tile NAME;
>], TILE_NAMES)m4_dnl
#endif

const kiln_hopper_tile *const kiln_hopper_tiles[] = {
#if KILN_HAS_HOPPER
KILN_FOR([<NAME>], [<    &NAME,
>], TILE_NAMES)m4_dnl
#endif
    NULL,
};
