/* Each hit where a compiler has least reason to inline it: in no loop, and with no constant.
 * builds.sh checks that these call only private functions, whose names end in an underscore. */
#include <weir/heap.h>
#include <weir/weir.h>

void *lone_acquire(weir_pool *pool) {
    return weir_acquire(pool);
}

int lone_release(weir_pool *pool, void *object) {
    return weir_release(pool, object);
}

int lone_check(weir_pool *pool, const void *object) {
    return weir_check(pool, object);
}

void *lone_alloc(weir_heap *heap, size_t size) {
    return weir_alloc(heap, size);
}

int lone_free(weir_heap *heap, void *block) {
    return weir_free(heap, block);
}

int lone_free_sized(weir_heap *heap, void *block, size_t size) {
    return weir_free_sized(heap, block, size);
}
