# shellcheck shell=bash disable=SC2154 # run sets the variables
# The ways in. Each builds and runs app/main.c.

needs_libweir() {
    [[ $(readelf -d "$1") == *NEEDED*"[libweir.so."* ]]
}

# Installs from the tarball with only a compiler and Meson on the PATH, so with no CMake, git or doc
# tools.
tarball() {
    meson setup dist "$repository" -Dstress=false
    meson dist -C dist --no-tests --formats gztar
    tar -xf dist/meson-dist/weir-*.tar.gz

    mkdir bin
    for tool in cc as ld ar nm readelf rm uname pkg-config meson ninja; do
        ln -s "$(command -v "$tool")" bin/
    done
    PATH=$PWD/bin meson setup build weir-*/ --prefix "$prefix" --libdir lib -Dwerror=true
    PATH=$PWD/bin meson install -C build
    rm -r build weir-*/
    installed "$prefix/bin/weir-stress" --list
}

check_pkgconfig() {
    pkg --cflags --libs weir
    cc "${warnings[@]}" "$here/app/main.c" "${flags[@]}" -o shared
    needs_libweir shared
    installed ./shared

    pkg --static --cflags --libs weir
    cc -static "$here/app/main.c" "${flags[@]}" -o static
    ./static
    cc -shared -fPIC -fvisibility=hidden "$here/app/main.c" -I"$prefix/include" \
        "$prefix/lib/libweir.a" -o plugin.so
    [[ $(exported plugin.so) != *weir* ]] || fail "a plugin exports its static copy of weir"

    pkg --cflags --libs weir-uring
    cc "$here/app/uring.c" "${flags[@]}" -o uring
    installed ./uring
}

check_cmake() {
    cp -a "$prefix" moved
    cmake -G Ninja -S "$here/app" -B . -DCMAKE_PREFIX_PATH="$PWD/moved"
    if grep -F "$prefix" build.ninja; then fail "the package is not relocatable"; fi
    cmake --build .
    needs_libweir shared
    if needs_libweir static; then fail "weir::static is not static"; fi
    ./shared
    ./static
    LD_LIBRARY_PATH=moved/lib ./uring

    cmake --install . --prefix bundle
    rm -r moved
    [[ -z $(find bundle -xtype l) ]] || fail "the bundle has a dangling link"
    LD_LIBRARY_PATH=bundle/lib bundle/bin/shared
    LD_LIBRARY_PATH=bundle/lib bundle/bin/uring
}

# build_parent WEIR [OPTION...] builds parent/ with neither Meson nor Python on the PATH.
build_parent() {
    mkdir bin
    for tool in cc c++ as ld ar ranlib uname git ninja cmake sh sed basename; do
        ln -s "$(command -v "$tool")" bin/
    done
    PATH=$PWD/bin cmake -G Ninja -S "$here/parent" -B . -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \
        -DWEIR="$1" "${@:2}"
    PATH=$PWD/bin cmake --build .
    [[ $(./app) == "$(pkg-config --modversion weir)" ]]
    # Linking to weir adds its headers to a compile, and nothing else.
    local commands
    commands=$(jq -r '.[] | select(.file | endswith("main.cpp")) | .command' compile_commands.json)
    (($(sed -E 's/ -I\S+| -pthread| -o .*//g; s/ +/ /g' <<<"$commands" | sort -u | wc -l) == 1)) ||
        fail "weir changes its user's flags: $commands"
}

check_fetchcontent() {
    build_parent "file://$repository"
    if needs_libweir app; then fail "weir::weir is not static"; fi
    cmake --install . --prefix prefix
    [[ $(find prefix -type f) == prefix/bin/app ]] || fail "weir installs files with its parent's"
}

check_subdirectory() {
    build_parent "$repository" -DBUILD_SHARED_LIBS=ON -DWEIR_PORT=posix
    needs_libweir app
    has_soname weir/libweir.so
    diff <(exported "$prefix/lib/libweir.so") <(exported weir/libweir.so)
    [[ $(readelf -d weir/libweir.so) == *NODELETE* ]]
}

# TSan cannot see how Debian's oneTBB synchronises. It checks the same calls in tests/cpp instead.
check_frame() {
    local sanitize='-fsanitize=address,undefined -fno-sanitize-recover=all'
    cmake -G Ninja -S "$repository/examples/frame" -B . -DWEIR_URL="file://$repository" \
        -DCMAKE_C_FLAGS="$sanitize" -DCMAKE_CXX_FLAGS="$sanitize ${warnings[*]}"
    cmake --build . --target frame
    "$here/frame.sh" ./frame
}

check_subproject() {
    cp -r "$here/app" .
    mkdir app/subprojects
    cat >app/subprojects/weir.wrap <<END
[wrap-git]
url = file://$repository
revision = main
depth = 1

[provide]
dependency_names = weir
END
    meson setup build app --force-fallback-for weir --prefix "$PWD/prefix"
    meson install -C build
    prefix/bin/app
    local extra
    extra=$(meson introspect build --targets |
        jq -r '.[] | select(.subproject and (.type | test("library") | not)) | .name')
    [[ -z $extra ]] || fail "the subproject also builds: $extra"
    extra=$(find prefix -type f ! -name app)
    [[ -z $extra ]] || fail "the subproject installs: $extra"
}

check_single() {
    "$repository/tools/amalgamate" .
    cp "$here/app/main.c" .
    cc -Werror -c weir.c
    cc -DSINGLE_FILE main.c weir.o -pthread -o bare
    ./bare
    clang -std=c11 -Wpedantic "${warnings[@]}" -fsyntax-only weir.c
    clang -std=c11 -Wpedantic "${warnings[@]}" -fsyntax-only -U__linux__ weir.c
    clang++ -std=c++17 -Wpedantic "${warnings[@]}" -fsyntax-only -xc++ - <<<'#include "weir.hpp"'

    gcc -std=c11 -Wpedantic "${warnings[@]}" -O2 -fPIC -shared weir.c -pthread -o engine.so
    cc -DSINGLE_FILE main.c ./engine.so -pthread -o optimised
    ./optimised
    diff <(exported "$prefix/lib/libweir.so") <(exported engine.so)
}
