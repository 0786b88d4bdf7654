# shellcheck shell=bash disable=SC2154 # run sets the variables
# The installed headers, and what the libraries export.

exported() {
    nm -D --defined-only "$@" | awk 'NF == 3 { print $3 }' | sort
}

# The functions, as the compiler sees them, whose declaration matches a pattern. Each begins with
# NC if it has no body, and NF if it has.
declared() {
    printf '#include "%s"\n' "$prefix"/include/weir/*.h |
        gcc -I"$prefix/include" -aux-info declarations -fsyntax-only -xc -
    sed -nE "\\|/include/weir/[^ ]*:$1| s/^[^(]*[ *](\\w+) \\(.*/\\1/p" declarations | sort -u
}

check_headers() {
    local strict=(-pedantic-errors -Wshadow -Wconversion -Wundef -Wcast-qual "${warnings[@]}"
        -I"$prefix/include" -fsyntax-only)
    local header
    for header in "$prefix"/include/weir/*.*; do
        header=${header##*/}
        printf '#include <weir/%s>\nextern int declared;\n' "$header" "$header" \
            >"$header.${header##*.}"
    done
    for compiler in gcc clang; do
        $compiler -std=c11 "${strict[@]}" -Wstrict-prototypes -xc ./*.h
        $compiler -std=c11 "${strict[@]}" -DWEIR_NO_INLINE -xc ./*.h
        $compiler -std=c++11 "${strict[@]}" -Wold-style-cast -xc++ ./*.h
        $compiler -std=c++17 "${strict[@]}" -Wold-style-cast -xc++ ./*.hpp
        $compiler -std=c++20 "${strict[@]}" -fno-exceptions -fno-rtti -xc++ ./*.hpp
    done
    # As clang-cl sees them, and a compiler that they do not know. The standard library comes first,
    # since it needs __GNUC__ here.
    for hidden in __GNUC__ '__GNUC__ __clang__'; do
        { grep -h '^#include <[a-z_]*>' "$prefix"/include/weir/cpp/* &&
            printf '#include <%s>\n' stdarg.h stdbool.h stddef.h stdint.h &&
            xargs printf '#undef %s\n' <<<"$hidden" &&
            printf '#include <weir/weir.hpp>\n' &&
            cat "$here/user.cpp"; } >plain.cpp
        clang++ -std=c++20 "${warnings[@]}" -I"$prefix/include" -fsyntax-only plain.cpp
    done
}

# has_soname LIBRARY: it names the minor version, so that a program loads no other.
has_soname() {
    local version
    version=$(pkg-config --modversion weir)
    [[ $(objdump -p "$1" | awk '$1 == "SONAME" { print $2 }') == "${1##*/}.${version%.*}" ]] ||
        fail "the soname of $1 does not end in ${version%.*}"
}

check_version() {
    local version
    version=$(awk '/^## / { print $2; exit }' "$repository/CHANGELOG.md")
    [[ $(installed "$prefix/bin/weir-stress" --version) == "weir $version" ]] ||
        fail "weir_version() is not the changelog's newest version, $version"
    [[ $(pkg-config --modversion weir) == "$version" ]]
    has_soname "$prefix/lib/libweir.so"
    has_soname "$prefix/lib/libweir-uring.so"
}

check_exports() {
    local lib=$prefix/lib
    # A name that ends in one underscore is for the headers' inline code.
    diff -u --label declared <(declared 'NC \*/ extern' | grep -v '_$') \
        --label exported <(exported "$lib"/*.so | grep -vE '^weir(_[a-z0-9]+)+_$')
    if nm -g --defined-only "$lib"/*.a | grep -E '^\w+ \w ' | grep -v ' weir_'; then
        fail "a static library defines those names, which could clash with a program's"
    fi
    if readelf -d "$lib/libweir.so" | grep NEEDED | grep -vE '\[(libc\.|libpthread\.|ld-)'; then
        fail "libweir needs more than libc"
    fi
}
