// The language of tiles.m4.

m4_define([<TILE_NAMES>])

// TILE(rows, columns)
m4_define([<TILE>], [<KILN_ARITY($#, 2, 2, [<TILE(rows, columns)>])
    m4_ifelse(m4_regexp([<$1 $2>], [<^[1-9][0-9]+ \(64\|128\)$>]), -1,
        [<KILN_ERROR([<a tile has a number of rows and 64 or 128 columns, not '$1' and '$2'>])>])
    m4_ifelse(m4_eval([<$1 % 16 || $1 > 256>]), 1,
        [<KILN_ERROR([<a tile's rows are a multiple of 16 up to 256, not $1>])>])
    m4_ifdef([<m4_tile_$1x$2>], [<KILN_ERROR([<the tile $1 by $2 is listed twice>])>], [<m4_define([<m4_tile_$1x$2>])>])
    KILN_APPEND([<TILE_NAMES>], [<, kiln_gemm_tile_$1x$2>])>])
