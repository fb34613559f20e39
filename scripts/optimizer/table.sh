#!/usr/bin/env bash
# Usage: table.sh PAGE ROW_FILE...
# Replaces the rows of the page's table of optimizers.
set -euo pipefail
page=$1
shift

text=$(KILN_ROWS=$(cat "$@") awk '
    !/^\|/ { in_table = 0 }
    !in_table { print }
    /^\| Optimizer \|/ { print "|---|---|---|---|\n" ENVIRON["KILN_ROWS"]; in_table = 1 }' "$page")
printf '%s\n' "$text" >"$page"
