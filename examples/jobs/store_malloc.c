/* Jobs and fibers from malloc, for comparison.
 *
 * malloc has neither handles nor a limit, so a table gives both. Each worker fills only its own
 * share of the table, which keeps a shared lock or counter from slowing this side down. So it
 * needs a job for each worker, where a pool makes do with one. */
#include "internal.h"

#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>

struct entry {
    _Atomic(struct job *) job;  /* NULL: the entry is vacant */
    _Atomic weir_handle handle; /* 0 once claimed. A count of uses, above the entry's index */
    uint32_t uses;
};

struct share {
    _Alignas(64) size_t begin, end, next;
};

static struct entry *table;
static struct share *shares;
static sem_t spare_stacks;

static struct entry *entry_of(weir_handle handle) {
    return &table[(uint32_t)handle];
}

static void open_table(struct limits limits) {
    table = allocate(limits.jobs, sizeof *table);
    shares = allocate(limits.workers, sizeof *shares);
    for (size_t i = 0; i < limits.workers; i++) {
        shares[i].begin = shares[i].next = limits.jobs * i / limits.workers;
        shares[i].end = limits.jobs * (i + 1) / limits.workers;
    }
    sem_init(&spare_stacks, 0, (unsigned)limits.stacks);
}

static void close_table(void) {
    sem_destroy(&spare_stacks);
    free_aligned(shares);
    free_aligned(table);
}

static void *open_share(size_t worker) {
    return &shares[worker];
}

static struct job *malloc_job(void *cache) {
    struct share *share = cache;
    for (size_t left = share->end - share->begin; left > 0; left--) {
        size_t index = share->next;
        share->next = index + 1 < share->end ? index + 1 : share->begin;
        struct entry *entry = &table[index];
        if (entry->job)
            continue;
        struct job *job = malloc(sizeof *job);
        check(job != NULL, "no memory for a job");
        entry->uses = entry->uses % UINT32_MAX + 1;
        job->handle = (weir_handle)entry->uses << 32 | index;
        /* Release: pairs with the loads in look_up(), which must not mix two uses of an entry. */
        atomic_store_explicit(&entry->job, job, memory_order_release);
        atomic_store_explicit(&entry->handle, job->handle, memory_order_release);
        return job;
    }
    return NULL;
}

/* Nothing announces a vacant entry, so the fiber goes to the back of the queue and asks again. */
static int retry_later(weir_waiter *waiter, void **job) {
    *job = NULL;
    waiter->ready(waiter, NULL, EAGAIN);
    return EINPROGRESS;
}

static void free_job(void *cache, struct job *job) {
    (void)cache;
    /* Release: pairs with the load in malloc_job(), which fills the entry next. */
    atomic_store_explicit(&entry_of(job->handle)->job, NULL, memory_order_release);
    free(job);
}

static weir_handle stored_handle(struct job *job) {
    return job->handle;
}

static struct job *look_up(weir_handle handle) {
    return entry_of(handle)->handle == handle ? entry_of(handle)->job : NULL;
}

static bool strike_out(weir_handle handle) {
    return handle && atomic_compare_exchange_strong(&entry_of(handle)->handle, &handle, 0);
}

static struct fiber *malloc_fiber(void) {
    while (sem_wait(&spare_stacks) != 0)
        continue;
    void *block = malloc_aligned(context_alignment(), fiber_size());
    check(block != NULL, "no memory for a fiber");
    must(fiber_construct(block, NULL), "cannot build a fiber");
    return block;
}

static void free_fiber(struct fiber *fiber) {
    fiber_destruct(fiber, NULL);
    free_aligned(fiber);
    sem_post(&spare_stacks);
}

const struct store malloc_store = {
    .open = open_table,
    .close = close_table,
    .open_cache = open_share,
    .acquire_job = malloc_job,
    .await_job = retry_later,
    .release_job = free_job,
    .handle_of = stored_handle,
    .resolve = look_up,
    .claim = strike_out,
    .acquire_fiber = malloc_fiber,
    .release_fiber = free_fiber,
};
