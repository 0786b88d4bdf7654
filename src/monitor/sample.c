/* Reads the counts of each kind of member. It drains nothing. */
#include "sample.h"

#include "../budget/account.h"
#include "../os/memory.h"
#include <errno.h>

/* With the monitor's lock, so that the histogram agrees with its sum. */
static void sample_waits(struct sample *sample, const struct monitor *monitor) {
    sample->waits = monitor->record;
    sample->stats.waiters = monitor->record.waiting;
    sample->peak_waiters = monitor->record.peak_waiting;
    sample->stats.waits = monitor->waits;
    sample->stats.wait_ns = monitor->wait_ns;
    sample->stats.timeouts = monitor->timeouts;
}

static bool has_real_fences(const weir_pool *pool) {
    return load_relaxed(&pool->depot.mode) & MODE_NO_HEAVY_FENCE;
}

static void sample_pool(struct sample *sample, weir_pool *pool) {
    weir_get_stats(pool, &sample->stats);
    sample->object_size = weir_object_size(pool);
    sample->real_fences = has_real_fences(pool);
    pool_lock(pool);
    sample_waits(sample, &pool->monitor);
    lock_drop(&pool->monitor.lock); /* nothing has changed */
}

/* Rounding to an alignment can give two classes one size, which is all that names a class. */
static struct class_sample *class_sample_for(struct sample *sample, size_t size) {
    if (!sample->class_count || sample->classes[sample->class_count - 1].size != size)
        sample->classes[sample->class_count++].size = size;
    return &sample->classes[sample->class_count - 1];
}

static void sample_budget(struct sample *sample, struct budget *budget) {
    struct budget_stats counts = weir__budget_stats(budget);
    sample->stats = (weir_stats){
        .capacity = counts.limit,
        .built = counts.built,
        .in_use = counts.in_use,
        .bytes_committed = counts.held,
        .exhausted = counts.exhausted,
        .misuses = counts.misuses,
    };
    sample->accounts = counts.accounts;
    sample->reserved = counts.reserved;
    weir__lock_take(&budget->monitor.lock);
    sample->stats.peak_built = budget->peak_built;
    sample_waits(sample, &budget->monitor);
    for_each_class (cls, budget) {
        weir_pool *pool = class_pool(cls);
        if (!pool)
            continue;
        struct class_sample *blocks = class_sample_for(sample, cls->size);
        blocks->in_use += min_size(weir_in_use(pool), cls->built);
        blocks->built += cls->built;
        blocks->peak_built += cls->peak_built;
        sample->real_fences |= has_real_fences(pool);
    }
    lock_drop(&budget->monitor.lock); /* nothing has changed */
}

static size_t account_sample_bytes(const char *name) {
    return sizeof(struct account_sample) + strlen(name) + 1;
}

static bool sample_account(weir_account *account, void *context) {
    struct account_sample ***end = context, *sample;
    if (!account->name || !account->open)
        return true;
    if (!(sample = weir__alloc(account_sample_bytes(account->name))))
        return false;
    sample->stats = weir__account_stats(account);
    sample->number = weir_index_of(account->budget->accounts, account);
    memcpy(sample->name, account->name, strlen(account->name) + 1);
    **end = sample;
    *end = &sample->next;
    return true;
}

static int sample_accounts(struct sample *sample, struct budget *budget) {
    struct account_sample **end = &sample->named;
    budget_lock(budget);
    bool done =
        !budget->named_accounts || weir__accounts_visit(budget, sample_account, (void *)&end);
    lock_drop(&budget->monitor.lock); /* nothing has changed */
    return done ? 0 : ENOMEM;
}

static int sample_member(struct member *member, void *context) {
    struct sample ***end = context;
    const weir_listing *listing = &member->listing;
    struct budget *budget =
        listing->kind == WEIR_KIND_POOL ? NULL : container_of(member, struct budget, member);
    size_t classes = budget ? (size_t)(budget->largest - budget->smallest) + 1 : 0;
    size_t name_bytes = strlen(listing->name) + 1;
    size_t bytes = sizeof(struct sample) + classes * sizeof(struct class_sample) + name_bytes;
    struct sample *sample = weir__alloc(bytes);
    if (!sample)
        return ENOMEM;
    if (budget)
        sample_budget(sample, budget);
    else
        sample_pool(sample, listing->pool);
    sample->kind = listing->kind;
    sample->id = listing->id;
    sample->stats.name = memcpy(sample->classes + classes, listing->name, name_bytes);
    sample->bytes = bytes;
    **end = sample;
    *end = &sample->next;
    return budget ? sample_accounts(sample, budget) : 0;
}

int weir__samples_take(struct sample **first) {
    struct sample **end = first;
    *first = NULL;
    int error = weir__registry_visit(LISTED, sample_member, (void *)&end);
    if (error)
        weir__samples_free(*first);
    return error;
}

void weir__samples_free(struct sample *first) {
    for (struct sample *next; first; first = next) {
        next = first->next;
        for (struct account_sample *account; (account = first->named);) {
            first->named = account->next;
            weir__free(account, account_sample_bytes(account->name));
        }
        weir__free(first, first->bytes);
    }
}
