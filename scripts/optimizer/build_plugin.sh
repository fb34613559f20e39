#!/usr/bin/env bash
# Builds one optimizer as a plug-in for the Kiln that this script came with.
set -euo pipefail
usage="Usage: ${0##*/} TEMPLATE.m4 [OUTPUT.so]
Builds an optimizer into a plug-in for kiln_optimizer_load; OUTPUT defaults to ./NAME.so.
GPU (cuda, hip or none), CUDA_ARCH, HIP_ARCH, CC, NVCC and HIPCC in the environment mean what they do for make."

refuse() {
    echo "$1" >&2
    exit 1
}

[[ ${1-} != @(-h|--help) ]] || { echo "$usage" && exit; }
(($# == 1 || $# == 2)) || refuse "$usage"
[[ -f $1 && -r $1 ]] || refuse "error: cannot read the template '$1'"
root=$(realpath -- "$(dirname "$(realpath "$0")")/../..")
name=$(basename -- "$1" .m4)
output=${2:-$name.so}
[[ $output == *.so && ! -d $output ]] || refuse "error: the output is '$output'; name a file that ends in .so"
mkdir -p -- "$(dirname -- "$output")"

# Make works among links in a folder of its own, where no path has a character that it would misread.
work=$(mktemp -d)
trap 'rm -rf -- "$work" "$output.$$"' EXIT
"$root/scripts/optimizer/expand.sh" "$1" "$work/gen"
ln -s "$root"/{include,src,scripts} "$work"
unset MAKEFLAGS MAKELEVEL MFLAGS
(cd "$work" && make -f scripts/make/plugin.mk NAME="$name")

# A process that has the old file loaded must not see it change.
cp -- "$work/plugin.so" "$output.$$"
mv -- "$output.$$" "$output"
echo "Wrote $output"
