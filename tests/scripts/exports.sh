#!/usr/bin/env bash
# What the built libraries and objects hold, and what they must not.
# shellcheck source=tests/scripts/lib.bash
. tests/scripts/lib.bash

# Reads nm's output.
require_only_kiln() {
    awk 'NF == 3 { print $3 }' | sort >"$scratch/symbols"
    grep -qx kiln_version "$scratch/symbols"
    if grep -v '^kiln_' "$scratch/symbols"; then fail "these should be hidden"; fi
}

shared_library_exports_only_kiln() {
    nm -D --defined-only "$KILN_BUILD/lib/libkiln.so" | require_only_kiln
}

static_library_exports_only_kiln() {
    nm -g --defined-only "$KILN_BUILD/lib/libkiln.a" | require_only_kiln
}

holds_vendor_library() {
    [[ $(grep -acE '_ZN[0-9A-Za-z_]*(3cub|7rocprim|6thrust)[0-9]' "$1") != 0 ]]
}

only_the_primitives_hold_cub() {
    [[ $KILN_GPU != none ]] || skip "this build has no GPU back end"
    local object holders=0
    while read -r object; do
        [[ -f $object ]] || fail "$object has not been built"
        if holds_vendor_library "$object"; then
            [[ $object == */src/primitives/gpu/vendor_* ]] || fail "$object holds CUB or rocPRIM"
            holders=$((holders + 1))
        fi
    done < <(tr ' ' '\n' <"$KILN_BUILD/flags/LINK_INPUTS" | grep '\.o$')
    ((holders > 0)) || fail "the search does not find CUB even where it is"
}

every_launch_goes_through_kiln_launch() {
    grep -rlE '<<<|(cu|cuda|hip)\w*Launch\w*Kernel|runtime(\(\))?->launch\(' src templates --exclude-dir=python | sort >"$scratch/found"
    diff "$scratch/found" <(printf 'src/runtime/%s\n' gpu/runtime.cu launch.c)
}

run_cases shared_library_exports_only_kiln static_library_exports_only_kiln only_the_primitives_hold_cub \
    every_launch_goes_through_kiln_launch
