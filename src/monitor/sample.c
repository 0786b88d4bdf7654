/* Reads the counts of each kind of member. It drains nothing. */
#include "sample.h"

#include "../budget/account.h"
#include "../os/memory.h"
#include "../upkeep/upkeep.h"
#include <errno.h>

enum { USUAL_NAME_BYTES = 40 };

/* With the arbiter's lock, so that the histogram agrees with its sum. */
static void sample_waits(struct sample *sample, const struct arbiter *arbiter) {
    memcpy(sample->waits.buckets, arbiter->record.buckets, sizeof sample->waits.buckets);
    sample->longest_wait_ns = arbiter->record.longest_ns;
    sample->stats.waiters = arbiter->record.waiting;
    sample->peak_waiters = arbiter->record.peak_waiting;
    sample->stats.waits = arbiter->waits;
    sample->waits.sum_ns = arbiter->wait_ns;
    sample->stats.timeouts = arbiter->timeouts;
}

static bool has_real_fences(const weir_pool *pool) {
    return load_relaxed(&pool->depot.mode) & MODE_NO_HEAVY_FENCE;
}

static void sample_pool(struct sample *sample, weir_pool *pool) {
    weir_get_stats(pool, &sample->stats);
    sample->object_size = weir_object_size(pool);
    sample->real_fences = has_real_fences(pool);
    sample->scopes = OF_POOL;
    if (pool->upkeep && upkeep_of(pool)->metered &&
        !(pool->settings.config.flags & WEIR_UNMETERED)) {
        sample->scopes |= OF_METERED_POOL;
        sample->acquires = weir__meter_read(&upkeep_of(pool)->meter, &sample->held);
    }
    pool_lock(pool);
    sample_waits(sample, &pool->arbiter);
    if (pool->settings.supplied) {
        sample->scopes |= OF_CONSTRUCTING_POOL;
        sample->constructions = upkeep_of(pool)->meter.constructions;
    }
    lock_drop(&pool->arbiter.lock); /* nothing has changed */
}

static void sample_group(struct sample *sample, weir_group *group) {
    sample->scopes = OF_GROUP;
    weir_group_get_stats(group, &sample->group);
}

/* Rounding to an alignment can give two classes one size, which is all that names a class. */
static struct class_sample *class_sample_for(struct sample *sample, size_t size) {
    if (!sample->class_count || sample->classes[sample->class_count - 1].size != size)
        sample->classes[sample->class_count++].size = size;
    return &sample->classes[sample->class_count - 1];
}

static void sample_budget(struct sample *sample, struct budget *budget) {
    weir_bufpool_stats counts = weir__budget_stats(budget);
    sample->stats = (weir_stats){
        .capacity = counts.budget,
        .built = counts.bytes_built,
        .in_use = counts.bytes_in_use,
        .bytes_committed = counts.bytes_committed,
        .exhausted = counts.exhausted,
        .misuses = counts.misuses,
    };
    sample->scopes = OF_BUDGET;
    sample->accounts = counts.accounts;
    sample->reserved = counts.bytes_reserved;
    sample->pinned = counts.bytes_pinned;
    sample->refused_pinned = counts.refused_pinned;
    budget_enter(budget);
    sample->stats.peak_built = budget->peak_built;
    sample_waits(sample, &budget->arbiter);
    for_each_class (cls, budget) {
        weir_pool *pool = class_pool(cls);
        if (!pool)
            continue;
        sample->scopes |= OF_CLASS;
        struct class_sample *blocks = class_sample_for(sample, cls->size);
        blocks->in_use += min_size(weir_in_use(pool), cls->built);
        blocks->built += cls->built;
        blocks->peak_built += cls->peak_built;
        sample->real_fences |= has_real_fences(pool);
    }
    budget_leave(budget);
}

/* The next open account that has a name, or NULL. Needs the budget's lock, and pauses. */
static weir_account *next_named(struct budget *budget, weir_iter *iter, weir_iter *before) {
    for (size_t seen = 1;; seen++) {
        *before = *iter;
        weir_account *account = weir_next(iter);
        if (!account || (account->name && account->open))
            return account;
        if (seen % WEIR_BUDGET_STEP == 0)
            weir__budget_pause(budget);
    }
}

/* Returns the bytes that the account's name needs, or 0 if there is no account left. If they are
 * more than `room`, it copies nothing and leaves the walk before that account. */
static size_t sample_next_account(struct account_sample *sample, size_t room, struct budget *budget,
                                  weir_iter *iter) {
    weir_iter before;
    budget_enter(budget);
    weir_account *account = next_named(budget, iter, &before);
    size_t needed = account ? strlen(account->name) + 1 : 0;
    if (needed > room) {
        *iter = before;
    } else if (account) {
        sample->stats = weir__account_stats(account);
        sample->number = weir_index_of(budget->accounts, account);
        memcpy(sample->name, account->name, needed);
    }
    budget_leave(budget);
    return needed;
}

/* Nothing may be allocated under the budget's lock, so each sample is allocated before its account
 * is found. If the name is too long for it, the walk takes that step again with a larger one. */
static int sample_accounts(struct sample *sample, struct budget *budget) {
    budget_enter(budget);
    bool any = budget->named_accounts;
    weir_iter iter = any ? weir_iterate(budget->accounts, 0, 1) : (weir_iter){{0}};
    budget_leave(budget);

    struct account_sample **end = &sample->named;
    size_t room = any ? USUAL_NAME_BYTES : 0;
    while (room) {
        struct account_sample *next = weir__alloc(sizeof *next + room);
        if (!next)
            return ENOMEM;
        next->bytes = sizeof *next + room;
        size_t needed = sample_next_account(next, room, budget, &iter);
        if (needed && needed <= room) {
            sample->scopes |= OF_ACCOUNT;
            *end = next;
            end = &next->next;
            room = USUAL_NAME_BYTES;
        } else {
            weir__free(next, next->bytes);
            room = needed;
        }
    }
    return 0;
}

static int sample_member(struct member *member, void *context) {
    struct sample ***end = context;
    const weir_listing *listing = &member->listing;
    bool is_budget = listing->kind == WEIR_KIND_BUFPOOL || listing->kind == WEIR_KIND_HEAP;
    struct budget *budget = is_budget ? container_of(member, struct budget, member) : NULL;
    size_t classes = budget ? (size_t)(budget->largest - budget->smallest) + 1 : 0;
    size_t name_bytes = strlen(listing->name) + 1;
    size_t bytes = sizeof(struct sample) + classes * sizeof(struct class_sample) + name_bytes;
    struct sample *sample = weir__alloc(bytes);
    if (!sample)
        return ENOMEM;
    if (budget)
        sample_budget(sample, budget);
    else if (listing->kind == WEIR_KIND_GROUP)
        sample_group(sample, listing->pool);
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
            weir__free(account, account->bytes);
        }
        weir__free(first, first->bytes);
    }
}
