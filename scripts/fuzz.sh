#!/usr/bin/env bash
# Usage: fuzz.sh PROGRAM FOLDER SECONDS [RUNS]
# Runs one fuzz target, and keeps its log and any input that fails in FOLDER. A timed run also keeps the
# inputs that it found useful, and starts from them next time. A counted run starts afresh, from a fixed seed.
set -euo pipefail
program=$1 folder=$2 seconds=$3 runs=${4:-}

mkdir -p "$folder/corpus"
if [[ $runs ]]; then
    length=("-runs=$runs" -seed=1)
else
    length=("-max_total_time=$seconds" "$folder/corpus")
fi
# A choice takes a byte or two, and short inputs reach only the first few.
if "$program" -max_len=512 -len_control=0 -timeout=60 -print_funcs=0 \
    -artifact_prefix="$folder/" "${length[@]}" 2>"$folder/log"; then
    echo "PASS ${program##*/}: $(tail -n 1 "$folder/log")"
else
    grep -Ev '^(#[0-9]|INFO)' "$folder/log" | tail -n 80
    echo "FAIL ${program##*/}; to see it again, pass the input named above to $program"
    exit 1
fi
