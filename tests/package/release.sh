# shellcheck shell=bash disable=SC2154 # run sets the variables
# Programs that were written for an earlier release, as binaries and as source.

release_version=0.1.0
release_commit=2bc3e5510402d5a9ade779994a492b945f4b2358

install_release() {
    git -C "$root" cat-file -e "$release_commit^{commit}" ||
        fail "this clone lacks release $release_version: run git fetch --unshallow"
    mkdir source
    git -C "$root" archive "$release_commit" | tar -x -C source
    meson setup build source --prefix "$1" --libdir lib -Ddefault_library=shared -Dstress=false
    meson install -C build
}

# build_for PREFIX builds the programs in release/ with each compiler, and lists them in `programs`.
build_for() {
    local options=(-O2 "${warnings[@]}" -I"$1/include" -L"$1/lib" -lweir -pthread)
    local name=${1##*/}
    programs=("$name"-{gcc,clang,g++,clang++})
    gcc -std=gnu11 "$here/release/user.c" "${options[@]}" -o "$name-gcc"
    clang -std=gnu11 "$here/release/user.c" "${options[@]}" -o "$name-clang"
    g++ -std=c++17 "$here/release/user.cpp" "${options[@]}" -o "$name-g++"
    clang++ -std=c++17 "$here/release/user.cpp" "${options[@]}" -o "$name-clang++"
}

# run_on PREFIX HEADER_VERSION LIBRARY_VERSION. Each program prints the two that it really has.
run_on() {
    local program printed
    for program in "${programs[@]}"; do
        printed=$(LD_LIBRARY_PATH=$1/lib timeout 60 "./$program")
        [[ $printed == "$2 on $3" ]] || fail "$program is $printed, and not $2 on $3"
    done
}

# Passes a report of abidiff's only if all that it shows is fields appended to config and stats
# structs, whose size every program passes to the library.
only_appends() {
    awk '/^$|^(Leaf changes|Changed leaf types) summary|summary: 0 Removed, 0 Changed/ { next }
        /^.struct weir_([a-z]+_)?(config|stats). changed:$/ { end = 0; next }
        /^  type size changed from/ && $7 > $5 { end = $5; next }
        /^  [0-9]+ data member insertions?:$/ && end { next }
        /, at offset [0-9]+ .in bits.$/ && end && $(NF - 2) >= end { next }
        { print "not an appended field: " $0; wrong = 1 }
        END { exit wrong }'
}

check_release() {
    local release=$PWD/release version programs
    version=$(pkg-config --modversion weir)
    install_release "$release"

    build_for "$release"
    run_on "$release" $release_version $release_version
    run_on "$prefix" $release_version "$version"
    build_for "$prefix"
    run_on "$prefix" "$version" "$version"

    dump_libraries "$release" before
    dump_libraries "$prefix" after
    for name in libweir libweir-uring; do
        # 4 means changes that may be compatible.
        abidiff --leaf-changes-only --no-added-syms {before,after}/$name.abi >changes || (($? == 4))
        only_appends <changes || fail "$name breaks the ABI of release $release_version"
    done
}
