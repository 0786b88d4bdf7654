/* Pools that live in the caller's memory. */
#include "fixture.h"
#include <sys/mman.h>

/* Uses every object of a pool in `memory`, and trims it. */
static void check_lives_in(weir_config config, void *memory) {
    config.memory = memory;
    config.memory_size = weir_memory_needed(&config);
    weir_pool *pool = create(config);
    for (int round = 0; round < 2; round++) {
        void **objects = acquire_each(pool, config.capacity);
        for (size_t i = 0; i < config.capacity; i++) {
            size_t offset = (uintptr_t)objects[i] - (uintptr_t)memory;
            CHECK(offset <= config.memory_size - config.object_size);
            CHECK_EQ((uintptr_t)objects[i] % weir_alignment(pool), 0);
            memset(objects[i], 0xff, config.object_size);
        }
        check_room(pool, 0);
        release_each(pool, objects, config.capacity);
        CHECK_EQ(weir_trim(pool, 0), config.capacity);
    }
    destroy(pool);
}

Test(own_memory, the_size_needed_is_enough_at_any_address_whatever_it_held) {
    static char memory[64 * KIB];
    for (size_t alignment = 1; alignment <= 1024; alignment *= 4) {
        weir_config config = {.object_size = 50, .alignment = alignment, .capacity = 20};
        size_t needed = weir_memory_needed(&config);
        for (size_t offset = 0; offset <= 1024; offset += offset < 70 ? 1 : 53) {
            memset(memory, 0xa5, sizeof memory);
            check_lives_in(config, memory + offset);
            CHECK(all_bytes_are(memory, offset, 0xa5));
            CHECK(all_bytes_are(memory + offset + needed, 1024, 0xa5));
        }
    }
}

Test(own_memory, the_size_needed_follows_the_capacity_or_else_initial) {
    size_t needed = weir_memory_needed(&(weir_config){.object_size = 56, .capacity = 100});
    CHECK(needed >= 5600 && (UNDER_ASAN || needed < 6400 + 64));
    CHECK_EQ(weir_memory_needed(&(weir_config){.object_size = 56, .initial = 100}), needed);
    CHECK_EQ(weir_memory_needed(&(weir_config){
                 .object_size = 56, .initial = 5, .capacity = 100, .memory_size = 1}),
             needed);
    CHECK_EQ(weir_memory_needed(&(weir_config){.object_size = 56}), 0);
    CHECK_EQ(weir_memory_needed(&(weir_config){.capacity = 100}), 0);
    CHECK_EQ(weir_memory_needed(&(weir_config){.object_size = SIZE_MAX / 64, .capacity = 100}), 0);
}

Test(own_memory, it_bounds_the_capacity) {
    static _Alignas(64) char memory[16 * KIB];
    weir_pool *pool = CREATE(.memory = memory, .memory_size = sizeof memory);
    size_t fit = stats_of(pool).capacity;
    CHECK(UNDER_ASAN ? fit > 10 : fit == sizeof memory / 128);
    check_room(pool, fit);
    CHECK_EQ(weir_set_capacity(pool, fit + 1), EINVAL);
    CHECK_EQ(weir_set_capacity(pool, 10), 0);
    check_room(pool, 10);
    CHECK_EQ(weir_set_capacity(pool, 0), 0);
    check_room(pool, fit);
    destroy(pool);
}

Test(own_memory, its_pages_are_never_given_to_the_system) {
    static _Alignas(4096) char memory[MIB];
    weir_pool *pool = CREATE(.object_size = 64 * KIB, .initial = 8, .memory = memory,
                             .memory_size = sizeof memory);
    void *object = memset(acquire(pool), 0xa5, 64 * KIB);
    release(pool, object);
    CHECK_EQ(weir_trim(pool, 0), 8);
    destroy(pool);
    CHECK(all_bytes_are(object, 64 * KIB, 0xa5));
}

Test(own_memory, it_may_lie_at_the_highest_address_to_be_had) {
    /* Linux gives addresses above 47 bits only to those who ask; otherwise a stack is highest. */
    char stack[64 * KIB];
    void *high = mmap((void *)(UINTPTR_MAX / 256 - MIB + 1), sizeof stack, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(high != MAP_FAILED);
    check_lives_in((weir_config){.object_size = 64, .capacity = 200}, stack);
    if (!UNDER_ASAN) /* which has no shadow up there */
        check_lives_in((weir_config){.object_size = 64, .capacity = 200}, high);
}
