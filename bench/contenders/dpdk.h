/* DPDK's mempool, with the largest per-core cache that the pool can afford, in huge pages.
 *
 * With EXPLICIT each thread keeps a pointer to its cache; otherwise every call looks it up.
 * Behind the caches is a ring, as by default, or else the store that BENCH_DPDK_OPS names. */
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_lcore.h>
#include <rte_mempool.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct rte_mempool *pool_t;

typedef struct {
    struct rte_mempool *pool;
    struct rte_mempool_cache *cache;
} local_t;

#define HAS_START

INLINE void contender_start(void) {
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);
    int first = 0;
    while (!CPU_ISSET(first, &allowed))
        first++;
    char lcores[32];
    snprintf(lcores, sizeof lcores, "--lcores=0@%d", first);
    char *arguments[] = {"bench", "--no-huge", "--no-pci", "--no-shconf",  "--no-telemetry",
                         "-m",    "64",        lcores,     "--log-level=4"};
    if (rte_eal_init(COUNT(arguments), arguments) < 0)
        die("rte_eal_init: %s", rte_strerror(rte_errno));
    /* It has pinned this thread, and the team would inherit that. */
    sched_setaffinity(0, sizeof allowed, &allowed);
}

/* DPDK is deployed on reserved huge pages. Transparent ones need no privilege. */
INLINE void populate(struct rte_mempool *pool) {
    const size_t huge = 2 << 20;
    size_t stride = (size_t)pool->header_size + pool->elt_size + pool->trailer_size;
    size_t bytes = RTE_ALIGN_CEIL(stride * (pool->size + 1), huge);
    char *memory =
        mmap(NULL, bytes + huge, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        die("cannot map %zu bytes", bytes);
    memory = RTE_PTR_ALIGN_CEIL(memory, huge);
    madvise(memory, bytes, MADV_HUGEPAGE);
    if (rte_mempool_populate_iova(pool, memory, RTE_BAD_IOVA, bytes, NULL, NULL) != (int)pool->size)
        die("cannot populate the mempool");
}

INLINE const char *choose_store(void) {
    const char *named = getenv("BENCH_DPDK_OPS");
    if (named && *named)
        return named;
    /* The default ring can stall for seconds behind a preempted thread. RTS is its cure. */
    cpu_set_t allowed;
    sched_getaffinity(getpid(), sizeof allowed, &allowed);
    return options.threads > (size_t)CPU_COUNT(&allowed) ? "ring_mt_rts" : "ring_mp_mc";
}

INLINE pool_t pool_create(size_t capacity, size_t spare) {
    static unsigned made;
    char name[16];
    snprintf(name, sizeof name, "pool%u", made++);
    /* A cache grows to one and a half times its size, and others cannot reach what it holds. */
    size_t cache = spare / options.threads * 2 / 3;
    if (cache > RTE_MEMPOOL_CACHE_MAX_SIZE)
        cache = RTE_MEMPOOL_CACHE_MAX_SIZE;
    struct rte_mempool *pool = rte_mempool_create_empty(
        name, capacity, options.size, cache, 0, SOCKET_ID_ANY, RTE_MEMPOOL_F_NO_IOVA_CONTIG);
    if (!pool || rte_mempool_set_ops_byname(pool, choose_store(), NULL) != 0)
        die("cannot create a mempool: %s", rte_strerror(rte_errno));
    populate(pool);
    return pool;
}

/* A thread that is not registered would silently go without a cache. */
INLINE local_t local_open(pool_t pool) {
    if (rte_lcore_id() == LCORE_ID_ANY && rte_thread_register() != 0)
        die("DPDK has caches for only %d threads", RTE_MAX_LCORE - 1);
    return (local_t){pool, rte_mempool_default_cache(pool, rte_lcore_id())};
}

#define HAS_BULK

INLINE bool get_many(local_t *local, void **objects, size_t n) {
#ifdef EXPLICIT
    return rte_mempool_generic_get(local->pool, objects, n, local->cache) == 0;
#else
    return rte_mempool_get_bulk(local->pool, objects, n) == 0;
#endif
}

INLINE void put_many(local_t *local, void **objects, size_t n) {
#ifdef EXPLICIT
    rte_mempool_generic_put(local->pool, objects, n, local->cache);
#else
    rte_mempool_put_bulk(local->pool, objects, n);
#endif
}

/* As rte_mempool_get() and rte_mempool_put() are defined. */
INLINE void *get(local_t *local) {
    void *object;
    return get_many(local, &object, 1) ? object : NULL;
}

INLINE void put(local_t *local, void *object) {
    put_many(local, &object, 1);
}
