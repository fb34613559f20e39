# Shared by the test scripts, which run from the repository's root. A script defines a function for each
# case and hands their names to run_cases. A case stops at its first failing command.
set -uo pipefail
: "${KILN_BUILD:=build}" "${KILN_GPU:=none}"
unset MAKEFLAGS MAKELEVEL MFLAGS

readonly SKIPPED=77

skip() {
    echo "$*"
    exit "$SKIPPED"
}

fail() {
    echo "$*"
    exit 1
}

# run_case NAME COMMAND...: the command gets an empty folder in $scratch.
run_case() {
    local name=$1 output status
    shift
    scratch=$(mktemp -d)
    output=$(
        set -e
        "$@" 2>&1
    )
    status=$?
    rm -rf "$scratch"
    case $status in
    0) echo "PASS $name" ;;
    "$SKIPPED") echo "SKIP $name: ${output##*$'\n'}" ;;
    *) echo "FAIL $name" && tail -n 20 <<<"$output" | sed 's/^/    /' ;;
    esac
}

run_cases() {
    for name in "$@"; do
        run_case "$name" "$name"
    done
}
