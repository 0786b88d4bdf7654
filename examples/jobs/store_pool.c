/* Jobs and fibers from two bounded pools. Every call that the job system makes to weir is here. */
#include "internal.h"

#include <errno.h>
#include <weir/cache.h>

static weir_pool *jobs, *fibers;

static weir_pool *create(const weir_config *config) {
    weir_pool *pool = weir_create(config);
    if (!pool)
        fail("cannot create a pool", errno);
    return pool;
}

static void open_pools(struct limits limits) {
    jobs = create(&(weir_config){
        .name = "jobs",
        .object_size = sizeof(struct job),
        .initial = limits.jobs,
        .capacity = limits.jobs,
    });
    fibers = create(&(weir_config){
        .name = "fibers",
        .object_size = fiber_size(),
        .alignment = context_alignment(),
        .capacity = limits.stacks,
        .flags = WEIR_UNMETERED, /* so that its hits are inline */
        .construct = fiber_construct,
        .destruct = fiber_destruct,
    });
}

/* Destroying a pool closes its caches too. */
static void close_pools(void) {
    check(weir_destroy(jobs) == 0, "jobs were left in use");
    check(weir_destroy(fibers) == 0, "fibers were left in use");
}

static void *open_cache(size_t worker) {
    (void)worker;
    weir_cache *cache = weir_cache_open(jobs);
    if (!cache)
        fail("cannot open a cache", errno);
    return cache;
}

/* This runs on fibers, which must not read errno. After NULL, await_job() gives the reason. */
static struct job *acquire_job(void *cache) {
    return weir_cache_acquire(cache);
}

static int await_job(weir_waiter *waiter, void **job) {
    return weir_acquire_async(jobs, waiter, job);
}

static void release_job(void *cache, struct job *job) {
    must(weir_cache_release(cache, job), "cannot release a job");
}

static weir_handle handle_of(struct job *job) {
    return weir_handle_of(jobs, job);
}

static struct job *resolve(weir_handle handle) {
    return weir_resolve(jobs, handle);
}

static bool claim(weir_handle handle) {
    return weir_claim(jobs, handle) != NULL;
}

static struct fiber *acquire_fiber(void) {
    void *fiber;
    must(weir_acquire_timed(fibers, WEIR_FOREVER, &fiber), "cannot get a fiber");
    return fiber;
}

static void release_fiber(struct fiber *fiber) {
    must(weir_release(fibers, fiber), "cannot release a fiber");
}

const struct store pool_store = {
    .open = open_pools,
    .close = close_pools,
    .open_cache = open_cache,
    .acquire_job = acquire_job,
    .await_job = await_job,
    .release_job = release_job,
    .handle_of = handle_of,
    .resolve = resolve,
    .claim = claim,
    .acquire_fiber = acquire_fiber,
    .release_fiber = release_fiber,
};
