/* A budget's creation, limit, counters, reports, forks and destruction. */
#include "../base/tuning.h"
#include "../os/annotate.h"
#include "../os/memory.h"
#include "../os/os.h"
#include "../pool/misuse.h"
#include "account.h"
#include "room.h"
#include "trim.h"
#include <stdio.h>

static void forget_waiters(struct budget *budget) {
    budget->making_room = 0;
    for (struct size_class *cls = budget->waited_on; cls; cls = cls->next_waited_on) {
        weir__queue_forget(&cls->threads);
        weir__queue_forget(&cls->callbacks);
    }
    weir__room_serve(&budget->monitor); /* answers nobody, and empties the list */
}

static void notify_budget(struct member *member, enum process_event event) {
    struct budget *budget = container_of(member, struct budget, member);
    if (event == BEFORE_FORK) {
        budget_lock(budget);
        weir__accounts_freeze(budget);
        weir__registry_freeze(&budget->monitor.lock);
    } else if (event != PROCESS_EXIT) {
        weir__lock_thaw(&budget->monitor.lock, event == AFTER_FORK_IN_CHILD);
        weir__accounts_thaw(budget, event == AFTER_FORK_IN_CHILD);
        if (event == AFTER_FORK_IN_CHILD)
            forget_waiters(budget);
        INVARIANT(weir__budget_balances(budget));
        lock_drop(&budget->monitor.lock);
    }
}

bool weir__budget_init(struct budget *budget) {
    weir__monitor_init(&budget->monitor, weir__room_serve);
    budget->create_accounts = weir__accounts_create_pool;
    for_each_class (cls, budget) {
        cls->budget = budget;
        cls->threads.monitor = cls->callbacks.monitor = &budget->monitor;
    }
    weir__budget_reset_slack(budget);
    budget->member = (struct member){.notify = notify_budget, .outer = true};
    if (weir__registry_join(&budget->member))
        return true;
    sync_mutex_destroy(&budget->monitor.lock.mutex);
    return false;
}

int weir__budget_set_limit(struct budget *budget, size_t limit) {
    budget_lock(budget);
    int error = limit < budget->promised ? EBUSY : 0;
    if (!error) {
        budget->limit = limit;
        weir__budget_reset_slack(budget);
        /* Either that gets it under the limit, or it leaves every class drained. */
        if (budget->spent > limit)
            weir__room_make(budget, NULL, 1);
        weir__budget_give_back_excess(budget);
    }
    budget_unlock_and_serve(budget);
    return error;
}

void weir__budget_list(struct budget *budget, weir_kind kind, void *owner) {
    budget->member.maintain = budget->max_idle_ns ? weir__budget_maintain : NULL;
    weir__registry_list(&budget->member, kind, owner, budget->name);
}

void weir__budget_shut_down(struct budget *budget) {
    budget_lock(budget);
    budget->shut_down = true;
    /* So that every acquire comes to the lock. */
    store_relaxed(&budget->diverted, 1);
    weir__room_drain_all(budget);
    weir__accounts_cancel(budget);
    budget_unlock_and_serve(budget);
}

size_t weir__budget_destroy(struct budget *budget) {
    weir__registry_unlist(&budget->member);
    budget_lock(budget);
    bool waited_on = budget->monitor.linked;
    lock_drop(&budget->monitor.lock);
    if (waited_on)
        weir__budget_shut_down(budget);
    weir__run_owed_callbacks();
    weir__registry_leave(&budget->member);
    weir__accounts_destroy(budget);
    size_t in_use = 0;
    for_each_class (cls, budget)
        in_use += weir_destroy(class_pool(cls));
    for (struct size_class *cls; (cls = budget->spare_classes);) {
        budget->spare_classes = cls->next_waited_on;
        weir__free(cls, sizeof *cls);
    }
    sync_mutex_destroy(&budget->monitor.lock.mutex);
    return in_use;
}

/* What is reserved is then what is owed. Families that are listed meanwhile go first in the list,
 * so this stops at as many as there are accounts. */
static void settle_families(struct budget *budget) {
    for (size_t most = budget->account_count, done = 0; budget->listed && done < most;) {
        weir__share_settle_one(budget);
        if (++done % WEIR_BUDGET_STEP == 0)
            budget_let_others_in(budget);
    }
}

struct budget_stats weir__budget_stats(struct budget *budget) {
    struct budget_stats stats = {.held = budget->hooks->other_bytes(budget),
                                 .misuses = load_relaxed(&budget->misuses)};
    for_each_class (cls, budget) {
        weir_pool *pool = class_pool(cls);
        if (pool) {
            stats.in_use += weir_in_use(pool) * cls->cost;
            stats.held += weir__pool_bytes(pool);
        }
    }
    budget_lock(budget);
    settle_families(budget);
    stats.limit = budget->limit == SIZE_MAX ? 0 : budget->limit;
    stats.reserved = budget->reserved;
    stats.built = budget->spent - budget->reserved;
    stats.in_use = min_size(stats.in_use + budget->large, stats.built) + budget->reserved;
    if (weir__room_is_kept(budget))
        stats.in_use = max_size(budget->limit, budget->spent);
    stats.held += budget->large + (budget->accounts ? weir__pool_bytes(budget->accounts) : 0);
    stats.exhausted = budget->exhausted;
    stats.waiters = budget->monitor.linked;
    stats.accounts = budget->account_count;
    budget_unlock_and_serve(budget);
    return stats;
}

void weir__budget_report(struct budget *budget, weir_misuse misuse, const char *what) {
    static struct budget unknown = {.name = "a buffer pool"};
    budget = budget ? budget : &unknown;
    bool first = add_relaxed(&budget->misuses, 1) == 0;
    char name[256], message[sizeof name + 128];
    weir__quote_name(name, sizeof name, budget->name);
    snprintf(message, sizeof message, "weir: %s: %s", name, what);
    misuse.name = budget->name;
    misuse.message = message;

    struct os_caller caller = weir__os_enter_hook();
    weir__annotate_written(&misuse, sizeof misuse);
    weir__annotate_arguments();
    if (budget->on_misuse)
        budget->on_misuse(&misuse, budget->context);
    else if (first || misuse.kind == WEIR_MISUSE_LEAKED)
        fprintf(stderr, "%s\n", message);
    weir__os_leave_hook(caller);
}
