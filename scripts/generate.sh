#!/usr/bin/env bash
# Usage: generate.sh OUTPUT TEMPLATE M4_ARGUMENT...
# Runs m4 on the macro library and the arguments, among which "-" stands for TEMPLATE (which may be "").
# A line "#line resume" hands the compiler's blame back to the generated file.
# An output that would not change is left alone, so that nothing is compiled again.
set -euo pipefail
export LC_ALL=C KILN_SOURCE=$2
root=$(dirname "$0")/..
output=$1
shift 2

if ! command -v "${M4:-m4}" >/dev/null; then
    echo "error: m4 is not installed; run scripts/setup.sh" >&2
    exit 1
fi
mkdir -p "$(dirname "$output")"
trap 'rm -f "$output.$$"' EXIT
template=$(awk -f "$root/scripts/clean_template.awk" <"${KILN_SOURCE:-/dev/null}")
"${M4:-m4}" -P -E -I "$root/templates" -D "KILN_SOURCE=$KILN_SOURCE" kiln.m4 "$@" <<<"$template" |
    KILN_OUTPUT=gen/$(basename "$output") awk '$0 == "#line resume" { $0 = "#line " NR + 1 " \"" ENVIRON["KILN_OUTPUT"] "\"" } 1' \
        >"$output.$$"
cmp -s "$output.$$" "$output" || mv "$output.$$" "$output"
