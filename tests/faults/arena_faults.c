/* The life of an arena, with each call to the system failing in turn. */
#include "cases.h"
#include "inject.h"
#include "pools.h"
#include <weir/arena.h>

static void use(weir_arena *arena) {
    static const size_t sizes[] = {10, 3000, 3000, 20000, 300 * KIB, 10, 70000};
    char *blocks[LENGTH(sizes)];
    weir_arena_position marks[LENGTH(sizes)];
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        marks[i] = weir_arena_mark(arena);
        errno = ENOTTY;
        if (!(blocks[i] = weir_arena_alloc(arena, sizes[i]))) {
            excuse(errno);
            errno = ENOTTY;
            CHECK((blocks[i] = weir_arena_alloc(arena, sizes[i])));
        }
        CHECK_EQ(errno, ENOTTY);
        memset(blocks[i], (int)i, sizes[i]);
    }
    for (size_t i = LENGTH(sizes); i--;) {
        CHECK(all_bytes_are(blocks[i], sizes[i], (unsigned char)i));
        CHECK_EQ(weir_arena_rewind(arena, marks[i]), 0);
    }
}

static void life_on_a_heap(void) {
    weir_heap *heap;
    MUST_RECOVER(ERROR_OF(heap = weir_heap_create(&(weir_heap_config){.budget = MIB})), true);
    weir_arena arena;
    weir_arena_init(&arena, heap);
    use(&arena);
    CHECK_EQ(weir_heap_destroy(heap), 0);
}

static void life_on_an_account(void) {
    weir_bufpool *pool;
    weir_account *account;
    MUST_RECOVER(ERROR_OF(pool = weir_bufpool_create(&(weir_bufpool_config){.budget = MIB})), true);
    MUST_RECOVER(ERROR_OF(account = weir_account_open(pool, &(weir_account_config){0})), true);
    weir_arena arena;
    weir_arena_init_account(&arena, account);
    use(&arena);
    weir_bufpool_stats stats;
    weir_bufpool_get_stats(pool, &stats);
    CHECK(stats.accounts == 1 && !stats.bytes_in_use && !weir_bufpool_destroy(pool));
}

static void from_a_heap(void) {
    fail_each_call(life_on_a_heap);
}

static void through_an_account(void) {
    fail_each_call(life_on_an_account);
}

MAIN(CASE(from_a_heap), CASE(through_an_account))
