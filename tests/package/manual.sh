# shellcheck shell=bash disable=SC2154 # run sets the variables
# The installed man pages, and the code in the docs.

check_man() {
    local pages=$prefix/share/man names
    names=$(declared '' | grep -v '_$' &&
        sed -nE 's/^#define (\w*[[:alnum:]])\(.*/\1/p' "$prefix"/include/weir/*.h)
    [[ $names == *weir_acquire* ]]
    for name in $names; do
        [[ -s $pages/man3/$name.3 ]] || fail "$name has no man page: give it a /** */ comment"
    done

    # The pages have no date, so that a build can be reproduced. A status below 5 is about a page.
    mandoc -T lint -W warning "$pages"/*/* >warnings || (($? < 5))
    if grep -v 'missing date' warnings; then fail "those pages are malformed"; fi
    names=$(sed 's/\\f.//g' "$pages"/*/* | grep -oP '\bweir_\w+(?=\(\))' | sort -u)
    for name in $names; do
        [[ -e $pages/man3/$name.3 ]] || fail "a comment mentions $name(), which does not exist"
    done

    installed "$prefix/bin/weir-stress" --help | grep -oE -- '--[a-z-]+' | sort -u >help
    sed 's/\\-/-/g' "$pages/man1/weir-stress.1" | grep -oE -- '--[a-z-]+' | sort -u >page
    diff -u help page
}

# Every C and C++ block compiles alone, and one with a main() runs. So does the example in weir(7).
check_docs() {
    awk '/^```/ { out = "" }
        out { print >out }
        /^```(c|cpp)$/ {
            out = FILENAME
            sub(/.*\//, "", out)
            out = out "." FNR "." substr($0, 4)
            printf "#line %d \"%s\"\n", FNR + 1, FILENAME >out
        }' "$repository"/*.md "$repository"/docs/*.md
    sed -n '/^\.SH EXAMPLES/,$ { /^\.EX/,/^\.EE/ { /^[.\\]/!p } }' \
        "$prefix/share/man/man7/weir.7" >weir.7.c

    pkg --cflags --libs weir weir-uring libuv zlib libpq lua5.4 libxml-2.0
    local block compiler
    for block in *.c *.cpp; do
        [[ $block == *.c ]] && compiler=(gcc -std=gnu11) || compiler=(g++ -std=c++17)
        if grep -q co_await "$block"; then compiler+=(-std=c++20); fi
        compiler+=("${warnings[@]}" -Wno-unused-function "$block" "${flags[@]}")
        if grep -q '^int main(' "$block"; then
            "${compiler[@]}" -o program
            installed ./program </dev/null
        else
            "${compiler[@]}" -c -o block.o
        fi
    done
}
