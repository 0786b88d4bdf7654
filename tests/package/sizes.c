/* A program built against headers whose config and stats structs are shorter than the library's,
 * or with -DLONGER have a field `later` at the end. Each struct lies right before a page that
 * cannot be touched, so the library crashes if it reads or writes past the caller's size. */
#undef NDEBUG
#include <assert.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <weir/account.h>
#include <weir/heap.h>

static void *before_guard(size_t size, int fill) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert(pages != MAP_FAILED);
    int error = mprotect(pages, page, PROT_READ | PROT_WRITE);
    assert(!error);
    return memset(pages + page - size, fill, size);
}

static void use_a_pool(void) {
    weir_config *config = before_guard(sizeof *config, 0);
    config->object_size = 24;
    config->capacity = 1;
    assert(!weir_config_error(config) && weir_memory_needed(config) >= 24);
    weir_pool *pool = weir_create(config);
    assert(pool && weir_object_size(pool) == 24);
    void *object = weir_acquire(pool);
    assert(object && !weir_acquire(pool) && errno == ENOBUFS);

    weir_stats *stats = before_guard(sizeof *stats, 0xff);
    weir_get_stats(pool, stats);
    assert(stats->capacity == 1 && stats->in_use == 1);
#ifdef LONGER
    assert(stats->later == 0);
    config->later = 1;
    assert(weir_config_error(config) && !weir_create(config) && errno == EINVAL);
#endif
    assert(weir_release(pool, object) == 0 && weir_destroy(pool) == 0);
}

static void use_a_buffer_pool(void) {
    weir_bufpool_config *config = before_guard(sizeof *config, 0);
    config->budget = 4096;
    assert(!weir_bufpool_config_error(config));
    weir_bufpool *pool = weir_bufpool_create(config);
    weir_buf all, more;
    assert(pool && weir_buf_acquire(pool, 4096, &all) == 0);
    assert(weir_buf_acquire(pool, 1, &more) == ENOBUFS);

    weir_bufpool_stats *stats = before_guard(sizeof *stats, 0xff);
    weir_bufpool_get_stats(pool, stats);
    assert(stats->budget == 4096 && stats->bytes_in_use == 4096);
#ifdef LONGER
    assert(stats->later == 0);
    config->later = 1;
    assert(weir_bufpool_config_error(config) && !weir_bufpool_create(config) && errno == EINVAL);
#endif
    weir_buf_release(&all);
    assert(weir_bufpool_destroy(pool) == 0);
}

static void use_an_account(void) {
    weir_bufpool *pool = weir_bufpool_create(before_guard(sizeof(weir_bufpool_config), 0));
    weir_account_config *config = before_guard(sizeof *config, 0);
    config->name = "tenant";
    weir_account *account = weir_account_open(pool, config);
    assert(account && weir_account_charge(account, 5) == 0);

    weir_account_stats *stats = before_guard(sizeof *stats, 0xff);
    weir_account_get_stats(account, stats);
    assert(stats->limit == 0 && stats->bytes_in_use == 5);
#ifdef LONGER
    assert(stats->later == 0);
    config->later = 1;
    assert(!weir_account_open(pool, config) && errno == EINVAL);
#endif
    assert(weir_bufpool_destroy(pool) == 0);
}

static void use_a_heap(void) {
    weir_heap_config *config = before_guard(sizeof *config, 0);
    config->budget = 64;
    assert(!weir_heap_config_error(config));
    weir_heap *heap = weir_heap_create(config);
    assert(heap && weir_alloc(heap, 64) && !weir_alloc(heap, 1) && errno == ENOBUFS);

    weir_heap_stats *stats = before_guard(sizeof *stats, 0xff);
    weir_heap_get_stats(heap, stats);
    assert(stats->budget == 64 && stats->bytes_in_use == 64);
#ifdef LONGER
    assert(stats->later == 0);
    config->later = 1;
    assert(weir_heap_config_error(config) && !weir_heap_create(config) && errno == EINVAL);
#endif
    assert(weir_heap_destroy(heap) == 1);
}

int main(void) {
    use_a_pool();
    use_a_buffer_pool();
    use_an_account();
    use_a_heap();
}
