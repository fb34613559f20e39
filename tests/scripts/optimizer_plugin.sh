#!/usr/bin/env bash
# Installs the built library, builds plug-ins against it and loads them.
# shellcheck source=tests/scripts/lib.bash
. tests/scripts/lib.bash

home=$(mktemp -d)
trap 'rm -rf "$home"' EXIT
prefix="$home/my prefix"
kit=$prefix/share/kiln
make --assume-old=all BUILD="$KILN_BUILD" GPU="$KILN_GPU" install PREFIX="$prefix" >/dev/null || exit
cp docs/examples/three_steps.c "$home"
cd "$home" || exit

link_program() {
    cc -I"$prefix/include" "$@" -L"$prefix/lib" -lkiln -Wl,-rpath,"$prefix/lib"
}
if ! nm -D "$prefix/lib/libkiln.so" | grep kiln_optimizer_load >/dev/null; then
    echo "SKIP optimizer_plugin: this build has no embeddings"
    exit
fi
link_program three_steps.c -o three_steps || exit
built_in=$(./three_steps cpu unknown 2>&1 | sed 's/.* //') # The refusal lists them.

# write_template FOLDER SPEED: the weights end at -6 * SPEED * (1, -2, 4, 0).
write_template() {
    mkdir -p "$1"
    echo "OPTIMIZER(plugged) PARAM(speed, $2) STATE(m) EACH(m, w) m += g; w -= speed * m; END" >"$1/plugged.m4"
}
moved='plugged: -6.0000 12.0000 -24.0000 0.0000'

build_for_cpu() {
    GPU=none CFLAGS=-O0 "$prefix/bin/kiln-build-optimizer" "$@"
}

# is_refused WORDS ARGUMENT...
is_refused() {
    local output
    output=$(./three_steps "${@:2}" 2>&1) && fail "${*:2} was accepted"
    [[ $output == *"$1"* ]] || fail "$output"
}

require_gpu() {
    local output
    output=$(./three_steps gpu "$built_in" 2>&1) || skip "$output"
}

optimizer_plugin_trains_on_the_cpu() {
    write_template "it's mine" 1
    GPU=$KILN_GPU "$prefix/bin/kiln-build-optimizer" "it's mine/plugged.m4"
    [[ $(./three_steps cpu plugged.so) == "$moved" ]] || fail "$(./three_steps cpu plugged.so)"
}

optimizer_plugin_trains_on_the_gpu() {
    require_gpu
    [[ $(./three_steps gpu plugged.so) == "$moved" ]] || fail "$(./three_steps gpu plugged.so)"
}

optimizer_plugin_that_was_rebuilt_takes_over_its_name() {
    write_template faster 2
    build_for_cpu faster/plugged.m4 cpu_only.so
    cp cpu_only.so "$scratch/new.so" && cp plugged.so "$scratch/in_use.so" && cd "$scratch"
    link_program -x c - <<'PROGRAM'
#include <assert.h>
#include <kiln/kiln.h>
#include <stdio.h>
int main(void) {
    const kiln_optimizer *first, *again, *rebuilt, *found;
    const int count = kiln_optimizer_count();
    assert(!kiln_optimizer_load("in_use.so", &first) && !kiln_optimizer_load("in_use.so", &again));
    assert(first == again && !rename("new.so", "in_use.so") && !kiln_optimizer_load("in_use.so", &rebuilt));
    assert(first->parameters[0].initial == 1 && rebuilt->parameters[0].initial == 2);
    assert(!kiln_optimizer_find("plugged", &found) && found == rebuilt);
    assert(kiln_optimizer_count() == count + 1 && kiln_optimizer_at(count) == rebuilt);
}
PROGRAM
    ./a.out
}

optimizer_plugin_without_code_for_the_gpu_is_refused() {
    require_gpu
    is_refused "the plug-in plugged has no code for" gpu cpu_only.so
}

# build_with_edited_kit FILE SED_SCRIPT: writes $scratch/stale.so.
build_with_edited_kit() {
    cp -rL "$kit" "$scratch/kit"
    sed -i "$2" "$scratch/kit/$1"
    GPU=none CFLAGS=-O0 "$scratch/kit/scripts/optimizer/build_plugin.sh" faster/plugged.m4 "$scratch/stale.so"
}

optimizer_plugin_of_another_version_is_refused() {
    build_with_edited_kit include/kiln/runtime.h 's/KILN_VERSION ".*"/KILN_VERSION "0.0.9"/'
    is_refused "was built for Kiln 0.0.9" cpu "$scratch/stale.so"
}

optimizer_plugin_of_another_layout_is_refused() {
    build_with_edited_kit src/embedding/step.h 's/int64_t step;/int64_t added, step;/'
    is_refused "was built against other headers" cpu "$scratch/stale.so"
}

optimizer_plugin_with_a_built_in_name_is_refused() {
    sed "s/plugged/$built_in/" faster/plugged.m4 >"$scratch/$built_in.m4"
    build_for_cpu "$scratch/$built_in.m4" "$scratch/same.so"
    is_refused "the name of the built-in $built_in" cpu "$scratch/same.so"
}

optimizer_plugin_must_be_one() {
    head -c 5000 cpu_only.so >"$scratch/short.so"
    is_refused "cut short" cpu "$scratch/short.so"
    is_refused "No such file" cpu absent.so
    is_refused "is not a file" cpu .
    is_refused "is not a plug-in" cpu faster/plugged.m4
    is_refused "not an optimizer plug-in" cpu "$prefix/lib/libkiln.so"
}

run_cases optimizer_plugin_trains_on_the_cpu optimizer_plugin_trains_on_the_gpu \
    optimizer_plugin_that_was_rebuilt_takes_over_its_name optimizer_plugin_without_code_for_the_gpu_is_refused \
    optimizer_plugin_of_another_version_is_refused optimizer_plugin_of_another_layout_is_refused \
    optimizer_plugin_with_a_built_in_name_is_refused optimizer_plugin_must_be_one
