#!/usr/bin/env bash
# Usage: build_report.sh LIBRARY OBJECT...
# Reads the logs that compile.sh left, prints what each source cost, and fails if a budget is broken.
set -euo pipefail
library=$1
shift

for object in "$@" "$library"; do
    echo "file: $(stat -c %s "$object") ${object##*/obj/}"
    cat "$object.log"
done | LC_ALL=C awk -f "$(dirname "$0")/build_report.awk"
