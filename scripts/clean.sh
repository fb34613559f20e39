#!/usr/bin/env bash
# Usage: clean.sh BUILD GEN
# Either may be a folder that also holds the user's files, so only make's own are removed from it.
set -euo pipefail
shopt -s nullglob
build=$1 gen=$2

clean_build() {
    [[ -f $1/flags/C_COMMAND || -f $1/flags/GPU_COMMAND ]] || return 0
    for log in "$1"/bin/*.log; do
        rm -f "$log" "${log%.log}"
    done
    rm -rf "$1"/{obj,flags,lint} "$1"/lib/{libkiln,_native.abi3}.* "$1"/python/kiln
    rmdir "$1"/{bin,lib,python} "$1" 2>/dev/null || true
}

if [[ $build == build ]]; then
    rm -rf build
else
    for folder in "$build/hip" "$build/emulated" "$build"; do
        clean_build "$folder"
    done
fi

if [[ -d $gen/.stamps ]]; then
    find "$gen/.stamps" -type f -printf '%P\0' | (cd "$gen" && xargs -0 rm -f)
    rm -r "$gen/.stamps"
fi
