#!/usr/bin/env bash
# Usage: archive.sh OUTPUT OBJECT...
# Makes a static library in which only kiln_* is global, so that its copy of CUB cannot meet a program's own.
set -euo pipefail
output=$1
shift

mkdir -p "$(dirname "$output")"
work=$(mktemp -d "$output.XXXXXX")
trap 'rm -rf "$work"' EXIT
"${LD:-ld}" -r -d --force-group-allocation "$@" -o "$work/kiln.o"
# C++'s "unique" symbols can be made local only by way of weak ones.
"${OBJCOPY:-objcopy}" --wildcard --weaken-symbol='_Z*' "$work/kiln.o"
"${OBJCOPY:-objcopy}" --wildcard --keep-global-symbol='kiln_*' "$work/kiln.o"
"${AR:-ar}" rcsD "$work/archive" "$work/kiln.o"
mv "$work/archive" "$output"
