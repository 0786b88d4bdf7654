# shellcheck shell=bash disable=SC2154 # run sets the variables
# The installed headers and the ABI.

exported() {
    nm -D --defined-only --without-symbol-versions "$@" |
        awk 'NF == 3 && $2 != "A" { print $3 }' | sort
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
            cat "$here/release/user.cpp"; } >plain.cpp
        clang++ -std=c++20 "${warnings[@]}" -I"$prefix/include" -fsyntax-only plain.cpp
    done
}

check_exports() {
    local lib=$prefix/lib
    # Only inline.h's assembly names the thread-local variable.
    { declared 'NC \*/ extern' && echo weir_thread_; } | sort >expected
    diff -u expected --label declared --label exported <(exported "$lib"/*.so)
    if nm -D --defined-only "$lib"/*.so | grep -E ' [^A] \w+$'; then
        fail "those have no symbol version"
    fi
    if nm -g --defined-only "$lib"/*.a | grep -E '^\w+ \w ' | grep -v ' weir_'; then
        fail "a static library defines those names, which could clash with a program's"
    fi
    if readelf -d "$lib/libweir.so" | grep NEEDED | grep -vE '\[(libc\.|libpthread\.|ld-)'; then
        fail "libweir needs more than libc"
    fi
}

# Builds sizes.c against a copy of the headers that a sed script has changed.
with_headers() {
    rm -rf include
    cp -r "$prefix/include" .
    sed -i -zE "$1" include/weir/*.h
    (($(diff -r "$prefix/include" include | grep -c '^[0-9]') == 8)) || fail "expected eight structs"
    cc "${warnings[@]}" -Iinclude "${@:2}" "$here/sizes.c" -L"$prefix/lib" -lweir -o sizes
    installed ./sizes
}

check_sizes() {
    local end='\} weir_\w*(config|stats);'
    with_headers "s/(\\n    [^\\n]*)(\\n$end)/\\2/g"
    with_headers "s/$end/uint64_t later;\\n&/g" -DLONGER
}

# Public types only, and no paths.
abidw_options=(--no-corpus-path --no-comp-dir-path --short-locs --no-show-locs --no-elf-needed
    --drop-undefined-syms --exported-interfaces-only --type-id-style hash)

# dump_libraries PREFIX DIRECTORY writes NAME.abi there for each library.
dump_libraries() {
    # abidw goes by base names, so it would take src/cache/cache.h for the public one.
    mkdir -p "$2/public"
    cp "$1"/include/weir/*.h "$2/public"
    rm "$2/public/cache.h"
    for name in libweir libweir-uring; do
        abidw "${abidw_options[@]}" --headers-dir "$2/public" --drop-private-types \
            "$1/lib/$name.so" >"$2/$name.abi"
    done
}

# Writes NAME.abi for each library and for abi/inline.c.
dump_abi() {
    [[ $(cc -dumpmachine) == x86_64*linux-gnu ]] || { echo "the dumps are of x86-64" && exit 77; }
    dump_libraries "$prefix" .
    cp "$here/abi/inline.c" .
    cc -g -shared -fPIC -I"$prefix/include" inline.c -o inline.so
    abidw "${abidw_options[@]}" inline.so >inline.abi
}

check_abi() {
    dump_abi
    for dump in *.abi; do
        abidiff --leaf-changes-only "$here/abi/$dump" "$dump" ||
            fail "If docs/install.md allows that change, run ./dev package refresh-abi"
    done
}

refresh_abi() {
    dump_abi
    cp ./*.abi "$here/abi"
}
