#!/usr/bin/env bash
# shellcheck source=tests/scripts/lib.bash
. tests/scripts/lib.bash

shared_library_exports_only_kiln() {
    nm -D --defined-only "$KILN_BUILD/lib/libkiln.so" | awk '{ print $3 }' >"$scratch/symbols"
    grep -qx kiln_version "$scratch/symbols"
    if grep -v '^kiln_' "$scratch/symbols"; then fail "these should be hidden"; fi
}

run_cases shared_library_exports_only_kiln
