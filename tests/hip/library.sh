#!/usr/bin/env bash
# What can be tested of the HIP library without an AMD GPU. KILN_BUILD holds it, and KILN_NATIVE_BUILD another.
# shellcheck source=tests/scripts/lib.bash
. tests/scripts/lib.bash

exports_of() {
    nm -D --defined-only "$1/lib/libkiln.so" | awk '{ print $3 }'
}

hip_exports_the_same_interface() {
    diff <(exports_of "$KILN_NATIVE_BUILD") <(exports_of "$KILN_BUILD")
}

hip_library_loads_and_names_the_missing_gpu() {
    [[ ! -e /dev/kfd ]] || skip "this machine has an AMD GPU; run make check GPU=hip"
    cat >"$scratch/open.c" <<'END'
#include <kiln/kiln.h>
#include <stdio.h>
int main(void) {
    kiln_device *device;
    if (kiln_gpu_count() != 0 || kiln_device_open(KILN_GPU, 0, &device) != KILN_NO_DEVICE)
        return 1;
    puts(kiln_last_error());
    return kiln_device_open(KILN_CPU, 0, &device);
}
END
    cc -Iinclude "$scratch/open.c" -L"$KILN_BUILD/lib" -lkiln -o "$scratch/open"
    LD_LIBRARY_PATH=$KILN_BUILD/lib:${LD_LIBRARY_PATH:-} "$scratch/open" | grep 'no AMD GPU'
}

run_cases hip_exports_the_same_interface hip_library_loads_and_names_the_missing_gpu
bash tests/scripts/exports.sh
