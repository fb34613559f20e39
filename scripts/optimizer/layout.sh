#!/usr/bin/env bash
# Prints a checksum of the headers that a plug-in shares with the library. Their structures and inline
# code are the interface between the two, so any change to them makes a plug-in stale.
set -euo pipefail
export LC_ALL=C
shopt -s nullglob
cd "$(dirname "$0")/../.."
cat include/kiln/{runtime,optimizer,embedding,cache}.h src/{runtime,embedding,cache}/{,cpu/,gpu/}*.{h,cuh} | cksum | cut -d ' ' -f 1
