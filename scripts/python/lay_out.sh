#!/usr/bin/env bash
# Usage: lay_out.sh PACKAGE EXTENSION LIBRARY SONAME SETTING...
# Fills the folder PACKAGE with links to the files of the Python package, so that edits show at once.
# Each SETTING, such as GPU=cuda, is kept for building plug-ins that suit this library.
set -euo pipefail
package=$1 extension=$2 library=$3 soname=$4

mkdir -p "$package"/{lib,share}
find "$package" -xtype l -delete
cp -Rsf "$PWD/src/python/kiln/." "$package"
ln -sf "$(realpath "$extension")" "$package/"
ln -sf "$(realpath "$library")" "$package/lib/$soname"
ln -sf "$PWD"/{include,scripts,src,templates} "$package/share/"
printf '%s\n' "${@:5}" >"$package/lib/settings"
