/* Makes every inline call, hits and misses alike. builds.sh compiles it in unusual ways, as C and
 * as C++. */
#include "check.h"
#include <errno.h>
#include <weir/cache.h>
#include <weir/heap.h>
#include <weir/typed.h>
#ifdef __cplusplus
#include <weir/weir.hpp>
#endif

#ifdef FOR_ANOTHER_PROCESSOR
#define HOT __attribute__((target("arch=nehalem")))
#else
#define HOT
#endif

enum { COUNT = 3000 };

struct enemy {
    char bytes[40];
};

WEIR_DEFINE_POOL(enemy, struct enemy);

static void *objects[COUNT];
static struct enemy foreign;

static void ignore_misuse(const weir_misuse *misuse, void *context) {
    (void)misuse, (void)context;
}

HOT static void use_a_pool(unsigned flags) {
    static weir_config config;
    config.flags = flags;
    config.on_misuse = ignore_misuse;
    enemy_pool *typed = enemy_pool_create(&config);
    CHECK(typed);
    weir_pool *pool = enemy_pool_base(typed);
    weir_cache *cache = weir_cache_open(pool);
    CHECK(cache);
    for (int i = 0; i < COUNT; i += 3) {
        CHECK((objects[i] = weir_acquire(pool)));
        CHECK((objects[i + 1] = weir_cache_acquire(cache)));
        CHECK((objects[i + 2] = enemy_pool_acquire(typed)));
    }
    for (int i = 0; i < COUNT; i += 3) {
        CHECK(!weir_check(pool, objects[i]) && !weir_release(pool, objects[i]));
        CHECK(!weir_cache_release(cache, objects[i + 1]));
        CHECK(!enemy_pool_release(typed, (struct enemy *)objects[i + 2]));
    }
    void *object = weir_cache_try_acquire(cache);
    CHECK(object && !weir_cache_release(cache, object) && !weir_release(pool, NULL));
    if (!(flags & WEIR_UNCHECKED))
        CHECK(weir_release(pool, object) == EALREADY && weir_release(pool, &foreign) == EINVAL);
    CHECK(!enemy_pool_destroy(typed));
}

HOT static void use_a_heap(void) {
    static weir_heap_config config;
    config.on_misuse = ignore_misuse;
    weir_heap *heap = weir_heap_create(&config);
    CHECK(heap);
    for (size_t i = 0; i < COUNT; i++)
        CHECK((objects[i] = weir_alloc(heap, i)));
    for (size_t i = 0; i < COUNT; i++)
        CHECK(!(i % 2 ? weir_free(heap, objects[i]) : weir_free_sized(heap, objects[i], i)));
    CHECK(weir_free(heap, objects[64]) == EALREADY && weir_free(heap, &foreign) == EINVAL);
    CHECK(!weir_alloc(heap, SIZE_MAX) && !weir_free(heap, NULL) && !weir_heap_destroy(heap));
}

#ifdef __cplusplus
static void use_a_class() {
    weir::pool<enemy> pool;
    for (int i = 0; i < 3; i++)
        CHECK(pool.make());
}
#endif

int main(void) {
    use_a_pool(0);
    use_a_pool(WEIR_COMPACT);
    use_a_pool(WEIR_UNCHECKED);
    use_a_pool(WEIR_NO_MEMBARRIER);
    use_a_heap();
#ifdef __cplusplus
    use_a_class();
#endif
    return 0;
}
