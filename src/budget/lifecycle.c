/* A budget's creation, limit, counters, forks and destruction: all that a buffer pool and a heap
 * only pass on. */
#include "../base/tuning.h"
#include "../os/annotate.h"
#include "../os/memory.h"
#include "../os/os.h"
#include "bound.h"
#include "resident.h"
#include "wait.h"
#include <stdio.h>

/* A fork's handlers are no ordinary section: they must answer nobody, and free nothing. */
static void notify_budget(struct member *member, enum process_event event) {
    struct budget *budget = container_of(member, struct budget, member);
    if (event == BEFORE_FORK) {
        lock_borrow(&budget->arbiter.lock);
        weir__accounts_freeze(budget);
        weir__registry_freeze(&budget->arbiter.lock);
    } else if (event != PROCESS_EXIT) {
        weir__lock_thaw(&budget->arbiter.lock, event == AFTER_FORK_IN_CHILD);
        weir__accounts_thaw(budget, event == AFTER_FORK_IN_CHILD);
        if (event == AFTER_FORK_IN_CHILD) {
            budget->making_room = 0;
            weir__wait_forget(budget);
            if (budget->hooks->forget_threads)
                budget->hooks->forget_threads(budget);
        }
        INVARIANT(weir__ledger_balances(budget));
        lock_drop(&budget->arbiter.lock);
    }
}

static int64_t maintain_budget(struct member *member) {
    struct budget *budget = container_of(member, struct budget, member);
    budget_enter(budget);
    int64_t next_ns = budget->max_idle_ns ? weir__budget_age(budget) : MAINTAIN_AT_LEAST_EVERY_NS;
    weir__wait_expire(budget);
    if (budget->line.waiters)
        next_ns = earlier(next_ns, WEIR_PATIENCE_NS);
    budget_leave(budget);
    return next_ns;
}

static void decline_offer(struct member *member, uintptr_t offer) {
    struct budget *budget = container_of(member, struct budget, member);
    budget_enter(budget);
    weir__offer_decline(budget, offer);
    budget_leave(budget);
}

const char *weir__budget_config_error(struct budget_config config) {
    if (config.budget && config.resume_bytes > config.budget)
        return "resume_bytes must be at most the budget";
    return config.max_idle_ns < 0 ? "max_idle_ns must not be negative" : NULL;
}

static void free_budget(struct budget *budget) {
    weir__free(budget->name, strlen(budget->name) + 1);
    weir__lock_destroy(&budget->arbiter.lock);
}

static void start_bound(struct budget *budget) {
    size_t page = weir__os_page_size(), classes = (size_t)(budget->largest - budget->smallest) + 1;
    budget->bound.allowance = ALLOWANCE_PAGES * page;
    budget->bound.cache_allowance = ALLOWANCE_PAGES / 4 * max_size(page, SMALLEST_PAGE);
    /* Each class's last huge page may be almost empty. */
    if (budget->footprint.page > page)
        budget->bound.allowance += min_size(budget->footprint.page, SIZE_MAX / 256) * (classes + 2);
    budget->footprint.page = max_size(budget->footprint.page, page);
    budget->bound.guarded = weir__annotate_checks_memory();
    /* Nothing stops a pool from opening at the bound, so all count from the start. */
    store_relaxed(&budget->footprint.books, (OWNER_PAGES + POOL_PAGES * classes) * page);
    bound_share_with_caches(budget);
}

bool weir__budget_start(struct budget *budget, struct budget_config config, weir_kind kind,
                        void *owner) {
    if (!(budget->name = weir__alloc(strlen(config.name) + 1)))
        return false;
    memcpy(budget->name, config.name, strlen(config.name) + 1);
    budget->limit = config.budget ? config.budget : SIZE_MAX;
    budget->resume_room = config.resume_bytes;
    budget->max_idle_ns = config.max_idle_ns;
    budget->on_misuse = config.on_misuse;
    budget->context = config.context;
    budget->create_accounts = weir__accounts_create_pool;
    for_each_class (cls, budget)
        cls->budget = budget;
    /* Registering takes milliseconds once there are threads, and the first pool may come late. */
    if (!(config.flags & WEIR_NO_MEMBARRIER))
        weir__os_has_heavy_fence();
    start_bound(budget);
    weir__wait_init(budget);
    budget->member = (struct member){.notify = notify_budget,
                                     .outer = true,
                                     .maintain = maintain_budget,
                                     .decline = decline_offer};
    if (!weir__registry_join(&budget->member)) {
        free_budget(budget);
        return false;
    }
    weir__registry_list(&budget->member, kind, owner, budget->name);
    return true;
}

int weir__budget_set_limit(struct budget *budget, size_t limit) {
    limit = limit ? limit : SIZE_MAX;
    if (limit < budget->resume_room)
        return EINVAL;
    budget_enter(budget);
    int error = limit < budget->promised ? EBUSY : 0;
    if (!error) {
        if (limit < budget->limit)
            budget->unchecked = budget->waiters.first;
        budget->limit = limit;
        budget->bound.unmet_cost = 0; /* the bound that refused it has moved */
        weir__budget_forget_usage(budget);
        /* Either that gets it under the limit, or it leaves every class drained. */
        if (budget->spent > limit)
            weir__budget_make_room(budget, NULL, 1);
    }
    budget_leave(budget);
    return error;
}

void weir__budget_shut_down(struct budget *budget) {
    budget_enter(budget);
    budget->shut_down = true;
    /* So that every acquire comes to the lock. */
    store_relaxed(&budget->diverted, 1);
    weir__ledger_drain_all(budget);
    budget_leave(budget);
}

size_t weir__budget_destroy(struct budget *budget, bool leaks_are_misuse) {
    weir__registry_unlist(&budget->member);
    budget_enter(budget);
    bool waited_on = budget->line.waiters;
    budget_leave(budget);
    if (waited_on)
        weir__budget_shut_down(budget);
    weir__run_owed_callbacks();
    weir__registry_leave(&budget->member);
    weir__accounts_destroy(budget);
    size_t in_use = budget->outside_blocks;
    for_each_class (cls, budget)
        in_use += weir_destroy(class_pool(cls));
    if (in_use && leaks_are_misuse) {
        char what[96];
        snprintf(what, sizeof what, "destroyed with %zu block%s still in use", in_use,
                 in_use == 1 ? "" : "s");
        weir__budget_report(budget, (weir_misuse){.kind = WEIR_MISUSE_LEAKED, .count = in_use},
                            what);
    }
    free_budget(budget);
    return in_use;
}

/* What is reserved is then what is owed. Families that are listed meanwhile go first in the list,
 * so this stops at as many as there are accounts. */
static void settle_families(struct budget *budget) {
    for (size_t most = budget->account_count, done = 0; budget->listed.first && done < most;) {
        weir__share_settle_one(budget);
        if (++done % WEIR_BUDGET_STEP == 0)
            weir__budget_pause(budget);
    }
}

weir_bufpool_stats weir__budget_stats(struct budget *budget) {
    size_t in_use = 0, held = budget->hooks->other_bytes(budget) + strlen(budget->name);
    for_each_class (cls, budget) {
        weir_pool *pool = class_pool(cls);
        if (pool) {
            in_use += weir_in_use(pool) * cls->cost;
            held += weir__pool_bytes(pool);
        }
    }
    budget_enter(budget);
    settle_families(budget);
    size_t built = budget->spent - budget->reserved;
    in_use = min_size(in_use + budget->large, built) + budget->reserved;
    if (budget->line.keeping.starved)
        in_use = max_size(budget->limit, budget->spent); /* all the room is kept for a waiter */
    held += budget->large + budget->kept + budget->account_lines * sizeof(struct line);
    held += budget->accounts ? weir__pool_bytes(budget->accounts) : 0;
    weir_bufpool_stats stats = {
        .name = budget->name,
        .budget = budget->limit == SIZE_MAX ? 0 : budget->limit,
        .bytes_in_use = in_use,
        .bytes_built = built,
        .bytes_committed = held,
        .waiters = budget->arbiter.linked,
        .exhausted = budget->exhausted,
        .misuses = load_relaxed(&budget->misuses),
        .accounts = budget->account_count,
        .bytes_reserved = budget->reserved,
        .bytes_pinned = excess(load_relaxed(&budget->footprint.pages), budget->footprint.filled),
        .refused_pinned = budget->bound.refusals,
    };
    budget_leave(budget);
    return stats;
}
