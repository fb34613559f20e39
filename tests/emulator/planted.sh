#!/usr/bin/env bash
# The emulator must pass each kernel of planted.cu, and catch the fault that is planted in it.
# shellcheck source=tests/scripts/lib.bash
. tests/scripts/lib.bash

# catches KERNEL GPU WORDS
catches() {
    "$KILN_BUILD/bin/planted" "$1" "$2"
    if "$KILN_BUILD/bin/planted" "$1" "$2" faulty >"$scratch/report" 2>&1; then fail "the fault went unseen"; fi
    grep -q "$3" "$scratch/report" || fail "$(cat "$scratch/report")"
}

while read -r kernel gpu words; do
    run_case "emulator_catches_$kernel" catches "$kernel" "$gpu" "$words"
done <<'END'
read_past_the_end    0 buffer-overflow
shared_past_the_end  0 buffer-overflow
misaligned_vector    0 misaligned address
missing_barrier      0 wrong result
missing_team_barrier 1 wrong result
assumed_warp_width   1 wrong result
lane_leaves_early    1 another of its team reached shuffle
END
