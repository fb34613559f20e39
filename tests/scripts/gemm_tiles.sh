#!/usr/bin/env bash
# The list of GEMM tiles, and what the compiler made of them.
# shellcheck source=tests/scripts/lib.bash
. tests/scripts/lib.bash

expand() {
    printf '%s\n' "$@" >"$scratch/tiles.m4"
    scripts/generate.sh "$scratch/tiles.c" "$scratch/tiles.m4" gemm/language.m4 - gemm/registry.c.m4
}

expect_error() {
    local message
    if message=$(expand 'TILE(16, 64)' "$1" 2>&1); then
        fail "$1 was accepted"
    fi
    [[ $message == *"tiles.m4:2: error: "*"$2"* ]] || fail "$1 gave: $message"
}

gemm_tiles_are_registered() {
    expand '// A comment, with a comma.' 'TILE(48, 64)' '' 'TILE(240,128)'
    [[ $(grep -o '&kiln_gemm_tile_[0-9x]*' "$scratch/tiles.c" | xargs) == '&kiln_gemm_tile_48x64 &kiln_gemm_tile_240x128' ]]
}

gemm_tile_mistakes_name_their_line() {
    expect_error 'TILE(64)' 'expected TILE(rows, columns)'
    expect_error 'TILE(64, 96)' '64 or 128 columns'
    expect_error 'TILE(tall, 64)' 'a number of rows'
    expect_error 'TILE(24, 64)' 'multiple of 16'
    expect_error 'TILE(272, 128)' 'up to 256'
    expect_error 'TILE(16, 64)' 'listed twice'
}

# ptxas only remarks on it, and the kernel is then right but far slower.
gemm_tiles_keep_multiplies_in_flight() {
    local logs=("$KILN_BUILD"/obj/gen/gemm_tile_*.cu.o.log)
    [[ -f ${logs[0]} ]] || skip "this build has no code for Hopper"
    if grep 'Potential Performance Loss' "${logs[@]}"; then
        fail "ptxas serialised wgmma, or ignored setmaxnreg"
    fi
}

run_cases gemm_tiles_are_registered gemm_tile_mistakes_name_their_line gemm_tiles_keep_multiplies_in_flight
