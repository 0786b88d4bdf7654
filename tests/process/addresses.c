/* Pools and heaps in other address spaces: one of 39 bits, as many aarch64 kernels have, and ones
 * that are filled upwards, as on macOS and FreeBSD. The linker sends the library's mmap() here. */
#include "cases.h"
#include "meter.h"
#include "pools.h"
#include <sys/mman.h>
#include <weir/heap.h>

static uintptr_t top;  /* no mapping reaches above it */
static uintptr_t edge; /* of the mappings whose place the system has chosen */
static bool upwards;

void *__real_mmap64(void *start, size_t size, int protection, int flags, int file, off_t offset);

void *__wrap_mmap64(void *start, size_t size, int protection, int flags, int file, off_t offset) {
    if (flags & MAP_FIXED)
        return __real_mmap64(start, size, protection, flags, file, offset);
    size_t page = (size_t)getpagesize();
    size = (size + page - 1) / page * page;
    for (uintptr_t at = (uintptr_t)start;;) {
        if (at && at + size <= top) {
            void *pages = __real_mmap64((void *)at, size, protection, flags, file, offset);
            CHECK(pages != MAP_FAILED);
            if ((uintptr_t)pages == at)
                return pages;
            munmap(pages, size);
        }
        at = upwards ? edge : edge - size;
        edge = upwards ? edge + size : at;
    }
}

enum { COUNT = 30000, SOURCES = 8, HEAPS = 2 };

static void *objects[SOURCES][COUNT];

/* They grow by turns, so each would run into the next if they lay side by side. */
static void check_pools_grow_in_place(void) {
    weir_pool *pools[SOURCES];
    for (size_t p = 0; p < SOURCES; p++)
        pools[p] = CREATE(.flags = p % 2 ? WEIR_COMPACT : 0);
    for (size_t i = 0; i < COUNT; i++)
        for (size_t p = 0; p < SOURCES; p++)
            objects[p][i] = acquire(pools[p]);
    for (size_t p = 0; p < SOURCES; p++) {
        size_t stride = least_gap(objects[p], COUNT);
        uintptr_t lowest = (uintptr_t)objects[p][0], highest = (uintptr_t)objects[p][COUNT - 1];
        CHECK(highest < top && highest - lowest < stats_of(pools[p]).built * stride);
        CHECK_EQ(weir_release_many(pools[p], objects[p], COUNT), 0);
        destroy(pools[p]);
    }
}

/* A free with no size is inline only if the block lies in its class's zone, and in one extent. */
static void check_heaps_get_their_zones(void) {
    weir_heap *heaps[HEAPS];
    for (size_t h = 0; h < HEAPS; h++)
        CHECK((heaps[h] = weir_heap_create(&(weir_heap_config){0})));
    for (size_t i = 0; i < 1000 * SOURCES; i++) { /* a class's first blocks are in no zone */
        weir_heap *heap = heaps[i % SOURCES % HEAPS];
        CHECK_EQ(weir_free(heap, weir_alloc(heap, 16 << i % SOURCES / HEAPS)), 0);
    }
    for (size_t i = 0; i < COUNT; i++)
        for (size_t s = 0; s < SOURCES; s++)
            CHECK((objects[s][i] = weir_alloc(heaps[s % HEAPS], 16 << s / HEAPS)));
    for (size_t turn = 0; turn < 2 * COUNT; turn++) {
        for (size_t s = 0; s < SOURCES; s++) {
            void *block = objects[s][turn % COUNT];
            size_t blocks = METERED(CHECK_EQ(weir_free(heaps[s % HEAPS], block), 0)).blocks;
            CHECK(weir_alloc(heaps[s % HEAPS], 16 << s / HEAPS) == block);
            CHECK((uintptr_t)block < top && (turn < COUNT || !blocks));
        }
    }
}

static void run_in(unsigned bits, bool fills_upwards) {
    if ((uint64_t)(uintptr_t)&bits >> (bits - 1) == 0)
        skip("this machine's own addresses are narrower");
    top = (uintptr_t)(UINT64_C(1) << bits);
    upwards = fills_upwards;
    edge = upwards ? (uintptr_t)(UINT64_C(1) << 32) : top - 256 * MIB;
    check_pools_grow_in_place();
    check_heaps_get_their_zones();
}

static void of_39_bits(void) {
    run_in(39, false);
}

static void of_39_bits_upwards(void) {
    run_in(39, true);
}

static void of_47_bits_upwards(void) {
    run_in(47, true);
}

MAIN(CASE(of_39_bits), CASE(of_39_bits_upwards), CASE(of_47_bits_upwards))
