/* A plugin that counts its calls to the library. The linker sends here each one that an acquire, a
 * release, an allocation or a free can make: see hit_plugin.wrap. */
#include "hit_plugin.h"
#include "pools.h"
#include <weir/heap.h>

static atomic_size_t calls, depth;

/* A static library's calls to itself come here too. Every argument and result fits a register. */
#define COUNTED(name)                                                                              \
    uintptr_t __real_##name(uintptr_t a, uintptr_t b, uintptr_t c);                                \
    uintptr_t __wrap_##name(uintptr_t a, uintptr_t b, uintptr_t c) {                               \
        calls += !depth++;                                                                         \
        uintptr_t result = __real_##name(a, b, c);                                                 \
        depth--;                                                                                   \
        return result;                                                                             \
    }

COUNTED(weir_acquire)
COUNTED(weir_acquire_by_id_)
COUNTED(weir_finish_acquire_)
COUNTED(weir_release)
COUNTED(weir_release_by_id_)
COUNTED(weir_release_slow_)
COUNTED(weir_finish_push_)
COUNTED(weir_alloc)
COUNTED(weir_alloc_slow_)
COUNTED(weir_finish_alloc_)
COUNTED(weir_free)
COUNTED(weir_free_slow_)
COUNTED(weir_finish_free_)

static void create_both(struct hit_trial *trial) {
    *trial = (struct hit_trial){.pool = CREATE(.initial = 4096),
                                .heap = weir_heap_create(&(weir_heap_config){0})};
    CHECK(trial->heap);
    for (int i = 0; i < 1000; i++) /* a class's first blocks come from no cache */
        CHECK(!weir_free(trial->heap, weir_alloc(trial->heap, 64)));
}

static void *hit(void *argument) {
    struct hit_trial *trial = argument;
    for (int round = 0; round < 100; round++) {
        size_t before = calls;
        CHECK((trial->object = weir_acquire(trial->pool)));
        CHECK((trial->block = weir_alloc(trial->heap, 64)));
        CHECK(!weir_release(trial->pool, trial->object) && !weir_free(trial->heap, trial->block));
        trial->calls = calls - before;
    }
    return NULL;
}

__attribute__((visibility("default"))) const struct hit_plugin hit_plugin = {create_both, hit};
