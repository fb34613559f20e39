#!/usr/bin/env bash
# Usage: compile.sh OUTPUT COMMAND...
# Runs COMMAND -o OUTPUT so that OUTPUT appears whole or not at all. OUTPUT.log keeps the CPU seconds and
# the compiler's register report for `make build-report`.
set -uo pipefail
output=$1
shift

mkdir -p "$(dirname "$output")"
TIMEFORMAT='cpu seconds: %U %S'
{ time "$@" -o "$output.tmp"; } 2>"$output.log"
status=$?
grep -Ev '^(cpu seconds:|ptxas info|    [0-9]+ bytes stack frame)' "$output.log" >&2
if ((status != 0)); then
    rm -f "$output.tmp"
    exit "$status"
fi
mv "$output.tmp" "$output"
