# shellcheck shell=bash disable=SC2154 # tools/cross sets the variables
# The Windows targets of tools/cross: built with MinGW's headers and libraries, and run under Wine.

MINGW=x86_64-w64-mingw32
PORTS=tests/ports

start_wine() {
    GCC_LIBRARIES=$(dirname "$($MINGW-gcc-posix -print-libgcc-file-name)")
    CXX_HEADERS=(-isystem "$GCC_LIBRARIES/include/c++" -isystem "$GCC_LIBRARIES/include/c++/$MINGW")
    export WINEPREFIX=$PWD/build/cross/wine WINEDEBUG=-all
    export WINEPATH="/usr/$MINGW/lib;$GCC_LIBRARIES"
    # No .NET, browser or menus to set up, and no debugger to wait in after a crash.
    export WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe,winedbg.exe='
    mkdir -p "$WINEPREFIX"
    # One server for the whole run. It and its processes belong to this prefix alone.
    trap 'wineserver --kill' EXIT
    wineserver --persistent || true
    wine wineboot >/dev/null 2>&1 &
    wine_boot=$!
}

under_wine() {
    wait "$wine_boot" || true
    timeout 1200 wine "$@"
}

# choose gcc | clang | clang-cl | cl sets the compilers. The last two are clang in disguise.
choose() {
    case $1 in
    gcc) cc=("$MINGW-gcc-posix") cxx=("$MINGW-g++-posix") ;;
    *)
        cc=(clang --target="$MINGW" -L"$GCC_LIBRARIES" -Wno-unused-command-line-argument)
        [[ $1 == clang ]] || cc+=(-fms-extensions -include "$PORTS/windows/as_msvc.h")
        [[ $1 != cl ]] || cc+=(-DAS_CL)
        cxx=(clang++ "${cc[@]:1}" "${CXX_HEADERS[@]}")
        ;;
    esac
}

as_list() { printf "'%s', " "$@"; }

# by_meson COMPILER LIBRARY_KIND SECONDS [MESON_OPTION]... Runs each scenario for so many seconds.
by_meson() {
    local dir=build/cross/$target/meson-$1-$2 title="windows, $1, Meson, $2"
    choose "$1"
    configure windows x86_64 "c = [$(as_list ccache "${cc[@]}")]
cpp = [$(as_list ccache "${cxx[@]}")]
ar = '$MINGW-ar'
strip = '$MINGW-strip'
exe_wrapper = 'wine'" -Dtests=true -Dexamples=true -Ddebug=false -Ddefault_library="$2" "${@:4}"
    quietly ninja -C "$dir" meson-test-prereq stress/weir-stress-unfenced.exe
    wait "$wine_boot" || true
    local WINEPATH="$WINEPATH;$PWD/$dir/src"
    [[ $2 == static ]] || check "$title: the DLL needs only the system" needs_only_system "$dir"/src/*.dll
    check "$title: tests and examples" \
        meson test -C "$dir" --no-rebuild --print-errorlogs --no-suite stress
    check "$title: scenarios" under_wine "$dir/stress/weir-stress.exe" --seconds "$3"
    check "$title: the litmus test without the fence" catches_no_fence "$dir"
}

needs_only_system() {
    local needed
    needed=$($MINGW-objdump -p "$1" | grep 'DLL Name') &&
        ! grep -viE '(kernel32|msvcrt|ws2_32)\.dll' <<<"$needed"
}

catches_no_fence() {
    $PORTS/unfenced.sh wine "$1/stress/weir-stress-unfenced.exe" || (($? == 77))
}

# run_programs TITLE LIBRARY builds the tests against a library, and runs them.
run_programs() {
    local name flags=(-std=c11 -O2 "${STRICT[@]}" -Iinclude)
    for name in threads fibers pages sockets; do
        quietly "${cc[@]}" "${flags[@]}" $PORTS/windows/$name.c "$2" -lws2_32 -o "$dir/$name.exe"
        check "$1: $name" under_wine "$dir/$name.exe"
    done
    quietly "${cc[@]}" "${flags[@]}" -shared $PORTS/windows/plugin.c "$2" -lws2_32 -o "$dir/plugin.dll"
    quietly "${cc[@]}" "${flags[@]}" $PORTS/windows/unload.c -o "$dir/unload.exe"
    check "$1: unload" under_wine "$dir/unload.exe" plugin.dll
}

# by_one_file COMPILER OPTIMISATION
by_one_file() {
    local dir=build/cross/$target/one-file-$1
    choose "$1"
    tools/amalgamate "$dir"
    quietly "${cc[@]}" -std=c11 "$2" "${STRICT[@]}" -c "$dir/weir.c" -o "$dir/weir.o"
    run_programs "windows, $1, one file" "$dir/weir.o"
}

# by_cmake COMPILER SHARED LIBRARY
by_cmake() {
    local dir=build/cross/$target/cmake-$1
    choose "$1"
    mkdir -p "$dir"
    quietly cmake -G Ninja -S . -B "$dir" -DCMAKE_SYSTEM_NAME=Windows -DCMAKE_BUILD_TYPE=Release \
        -DCMAKE_C_COMPILER="${cc[0]}" -DCMAKE_C_FLAGS="${cc[*]:1}" -DBUILD_SHARED_LIBS="$2" \
        -DCMAKE_RC_COMPILER=$MINGW-windres
    quietly cmake --build "$dir"
    run_programs "windows, $1, CMake, $3" "$dir/$3"
}

# Installs a Meson build, and has find_package() find it.
by_installed_package() {
    local built=build/cross/$target/meson-gcc-shared dir=build/cross/$target/installed
    mkdir -p "$dir"
    quietly meson install -C "$built" --destdir "$PWD/$dir"
    quietly cmake -G Ninja -S $PORTS/windows -B "$dir/app" -DCMAKE_SYSTEM_NAME=Windows \
        -DCMAKE_C_COMPILER=$MINGW-gcc-posix -DCMAKE_PREFIX_PATH="$PWD/$dir/usr/local"
    quietly cmake --build "$dir/app"
    check "windows, gcc, find_package" under_wine "$dir/app/sockets.exe"
}

# With the target, the extensions and the ABI of MSVC. Nothing can be linked without its libraries.
parse_as_msvc() {
    local dir=build/cross/$target/msvc header flags=(--target=x86_64-pc-windows-msvc -fsyntax-only
        -fgnuc-version=12 -fno-ms-compatibility -fno-delayed-template-parsing "${STRICT[@]}" -Iinclude
        -idirafter "/usr/$MINGW/include" -include "$PORTS/windows/as_msvc.h")
    echo "== windows, $1: parsed only"
    [[ $1 == clang-cl ]] || flags+=(-DAS_CL -Wno-unused-function) # cl allows inline ones
    tools/amalgamate "$dir"
    for header in include/weir/*.h; do
        [[ $header == */uring.h ]] || echo "#include <${header#include/}>"
    done >"$dir/headers.c"
    echo 'WEIR_DEFINE_POOL(number, int);' >>"$dir/headers.c"
    quietly clang "${flags[@]}" -std=c11 -DSANITIZED=0 "$dir"/{headers,weir}.c "${@:2}"
    quietly clang++ "${flags[@]}" "${CXX_HEADERS[@]}" -std=c++20 $PORTS/user.cpp
}

windows_in_short() {
    start_wine
    by_meson gcc shared 0.05 -Doptimization=1
    by_one_file clang -O1
    parse_as_msvc cl
}

windows_in_full() {
    start_wine
    by_meson gcc shared 1
    by_meson gcc static 0.2
    by_meson clang shared 0.2
    by_meson clang static 1
    by_cmake gcc ON libweir.dll.a
    by_cmake clang OFF libweir.a
    by_installed_package
    for compiler in gcc clang clang-cl cl; do
        by_one_file $compiler -O2
    done
    for compiler in clang-cl cl; do
        parse_as_msvc $compiler stress/*.c stress/os/{windows,no_seccomp}.c $PORTS/windows/*.c
    done
    local dir=build/cross/$target/meson-gcc-shared
    quietly ninja -C "$dir" $PORTS/speed.exe
    WINEPATH="$WINEPATH;$PWD/$dir/src" check "windows, gcc, DLL: speed" under_wine "$dir/$PORTS/speed.exe"
}
