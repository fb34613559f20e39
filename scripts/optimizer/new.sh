#!/usr/bin/env bash
# Usage: new.sh NAME FOLDER
# Writes a starter template.
set -euo pipefail
export LC_ALL=C
name=$1 folder=${2/#\~\//${HOME-}/}
root=$(dirname "$0")/../..
template=${folder%/}/$name.m4

refuse() {
    echo "error: $1" >&2
    exit 1
}

[[ $name =~ ^[a-z][a-z0-9_]*$ ]] ||
    refuse "NAME is '$name'; use lower-case letters, digits and _, as in make new-optimizer NAME=my_adam"
[[ ! -e $template ]] || refuse "$template exists already; edit it, or choose another NAME"
[[ ! -e $root/templates/optimizers/$name.m4 ]] || refuse "Kiln has an optimizer $name already; choose another NAME"
mkdir -p -- "$folder"
sed "s/@NAME@/$name/" "$root/templates/optimizer/starter.m4.in" >"$template"
echo "Wrote $template"
