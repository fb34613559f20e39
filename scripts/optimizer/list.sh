#!/usr/bin/env bash
# Usage: list.sh FOLDER [MAKE_GOAL...]
# Prints the paths of the shipped templates and of those in FOLDER, which may be "". If make could not
# build them, prints why instead, and fails.
set -euo pipefail
shopt -s nullglob
export LC_ALL=C
folder=${1/#\~\//${HOME-}/}

refuse() {
    echo "$1"
    exit 1
}

templates=(templates/optimizers/*.m4)
if [[ $folder =~ [][:space:]\\\"\'\`\$\#%:\;=*?\(\){}\<\>\|\&,\[]|^- ]]; then
    refuse "OPTIMIZERS is '$folder', but make cannot take spaces or such punctuation in a path; give it a link to the folder"
elif [[ -n $folder && ! $folder -ef templates/optimizers ]]; then
    own=("${folder%/}"/*.m4)
    [[ ${#own[@]} -gt 0 || " ${*:2} " == *" new-optimizer "* ]] ||
        refuse "OPTIMIZERS is '$folder', which is not a folder with NAME.m4 templates in it"
    for template in "${own[@]}"; do
        [[ ! -e templates/optimizers/${template##*/} ]] ||
            refuse "$template has the name of templates/optimizers/${template##*/}; rename it"
    done
    templates+=("${own[@]}")
fi
for template in "${templates[@]}"; do
    [[ ${template##*/} =~ ^[a-z][a-z0-9_]*\.m4$ ]] ||
        refuse "$template must be named after its optimizer, in lower-case letters, digits and _; rename it"
done
echo "${templates[@]}"
