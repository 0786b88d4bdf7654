#!/usr/bin/env bash
# Builds builds.c as profilers, sanitizers and engines would, and runs it. Reports in TAP.
# Usage: builds.sh LIBRARY COMPILER LANGUAGE
set -u
here=$(dirname "$0") library=$(realpath "$1") compiler=$2 language=$3
program=$(mktemp)
trap 'rm -f "$program"' EXIT

ways=('-O0 -finstrument-functions' '-O2 -finstrument-functions')
[[ $(uname -m) != x86_64 ]] || ways+=('-O2 -DFOR_ANOTHER_PROCESSOR' '-O2 -masm=intel')
[[ $compiler != *clang* ]] || ways+=('-O1 -fsanitize=integer -fsanitize-trap=integer')
if [[ $language == c ]]; then
    ways+=("${ways[@]/%/ -fPIC}")
    flags=(-std=c11)
else
    flags=(-std=c++17)
fi

# A compiler inlines a function only up to some size, and the hits are near clang's.
inlines_hits() {
    "$compiler" "${flags[@]}" -O2 "$1" -I"$here/../../include" -x "$language" -c \
        "$here/lone_hits.c" -o "$program" &&
        ! nm -u "$program" | grep 'weir_.*[^_]$' >&2
}

models=(-fPIE -fPIC)
[[ $(uname -m) == @(x86_64|aarch64) ]] || models=()

echo "1..$((${#ways[@]} + ${#models[@]}))"
for way in "${ways[@]}"; do
    # shellcheck disable=SC2086 # $way is a list of options
    if "$compiler" "${flags[@]}" $way -Wall -Wextra -Werror -I"$here/../../include" \
        -I"$here/../support" -x "$language" "$here/builds.c" -x none "$library" \
        -Wl,-rpath,"${library%/*}" -o "$program" >&2 && "$program" >&2; then
        echo "ok - $way"
    else
        echo "not ok - $way"
    fi
done
for model in "${models[@]}"; do
    inlines_hits "$model" || echo -n "not "
    echo "ok - hits are inline with -O2 $model"
done
