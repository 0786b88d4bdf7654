#!/bin/sh
# Checks that typed.h refuses a wrong type with no warning options at all. Each statement must
# compile cleanly with T as `enemy`. With T as `bullet` it must fail, or where typed.h says that
# this cannot be had, warn. Prints TAP.
# Usage: wrong-types.sh INCLUDE_DIRECTORY c|c++ COMPILER...
set -eu
include=$1
language=$2
shift 2

arguments='enemy_pool_destroy(T_pool_create(config));
enemy_pool_base(T_pool_create(config));
enemy_pool_acquire(T_pool_create(config));
enemy_pool_resolve(T_pool_create(config), 1);
enemy_pool_claim(T_pool_create(config), 1);
struct T *o; enemy_pool_acquire_timed(pool, 0, &o);
struct T *o[2]; enemy_pool_acquire_many(pool, o, 2);
struct T *o[2]; enemy_pool_acquire_some(pool, o, 2);
struct T o = {0}; enemy_pool_release(pool, &o);
struct T *o[1] = {NULL}; enemy_pool_release_many(pool, o, 1);'

results='T_pool *p = enemy_pool_create(config); (void)p;
struct T *o = enemy_pool_acquire(pool); (void)o;
struct T *o = enemy_pool_next(iter); (void)o;
struct T *o = enemy_pool_resolve(pool, 1); (void)o;
struct T *o = enemy_pool_claim(pool, 1); (void)o;'

# What plain functions allow.
plain='enemy_pool_release(pool, NULL); enemy_pool_destroy(NULL);
int (*f)(enemy_pool *, struct enemy *) = enemy_pool_release; (void)f;
const enemy_pool *p = pool; enemy_pool_resolve(p, 1);'
[ "$language" != c ] || plain="$plain
void *v = pool; enemy_pool_release(v, v); enemy_pool_acquire_many(v, v, 1);"

# program TYPE STATEMENTS
program() {
    cat <<END
#include <weir/typed.h>
struct enemy { int x; };
struct bullet { int x; };
WEIR_DEFINE_POOL(enemy, struct enemy);
WEIR_DEFINE_POOL(bullet, struct bullet);
void use(enemy_pool *pool, const weir_config *config, weir_iter *iter) {
$(echo "$2" | sed "s/T/$1/g; s/.*/{ & }/")
}
END
}

count=0
# expect compiles|fails DESCRIPTION SOURCE COMPILER...
expect() {
    wanted=$1 description=$2 source=$3
    shift 3
    count=$((count + 1))
    got=compiles
    errors=$(echo "$source" | "$@" -x "$language" -I "$include" -fsyntax-only - 2>&1) || got=fails
    if [ "$got" = "$wanted" ]; then
        echo "ok $count - $wanted: $description"
    else
        echo "not ok $count - $got: $description"
        echo "$errors" >&2
    fi
}

strict='-std=c11 -Wcast-qual'
[ "$language" = c ] || strict='-std=c++11 -Wcast-qual -Wold-style-cast'
# shellcheck disable=SC2086 # $strict is a list of options
expect compiles 'the right types' "$(program enemy "$arguments
$results
$plain")" \
    "$@" $strict -Wall -Wextra -Wshadow -Wconversion -pedantic -Werror

# expect_refusals STATEMENTS COMPILER...
expect_refusals() {
    statements=$1
    shift
    while read -r statement; do
        expect fails "$statement" "$(program bullet "$statement")" "$@"
    done <<END
$statements
END
}

if [ "$language" = c ]; then
    expect compiles 'a later warning that is turned off' \
        "$(program enemy 'struct enemy o; struct bullet *p = &o; (void)p;')" \
        "$@" -Werror -Wno-incompatible-pointer-types
    expect_refusals "$results" "$@" -Werror
else
    expect_refusals "$results" "$@"
fi
if [ "$language" = c ] && ! "$@" -dM -E -x c /dev/null | grep -q __clang__; then
    expect_refusals "$arguments" "$@" -Werror
else
    expect_refusals "$arguments" "$@"
fi

echo "1..$count"
