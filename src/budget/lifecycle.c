/* A budget's creation, counters, forks and destruction. */
#include "room.h"

static void notify_budget(struct member *member, enum process_event event) {
    struct budget *budget = container_of(member, struct budget, member);
    if (event == BEFORE_FORK) {
        budget_lock(budget);
        weir__registry_freeze(&budget->monitor.lock);
    } else if (event != PROCESS_EXIT) {
        weir__lock_thaw(&budget->monitor.lock, event == AFTER_FORK_IN_CHILD);
        if (event == AFTER_FORK_IN_CHILD) {
            budget->making_room = 0;
            for_each_class (cls, budget) {
                weir__queue_forget(&cls->threads);
                weir__queue_forget(&cls->callbacks);
            }
            budget->waited_on = NULL;
        }
        INVARIANT(weir__budget_balances(budget));
        lock_drop(&budget->monitor.lock);
    }
}

bool weir__budget_init(struct budget *budget) {
    weir__monitor_init(&budget->monitor, weir__room_serve);
    for_each_class (cls, budget) {
        cls->budget = budget;
        cls->threads.monitor = cls->callbacks.monitor = &budget->monitor;
    }
    budget->room = budget->limit;
    weir__budget_reset_slack(budget);
    budget->member = (struct member){.notify = notify_budget, .outer = true};
    if (weir__registry_join(&budget->member))
        return true;
    sync_mutex_destroy(&budget->monitor.lock.mutex);
    return false;
}

void weir__budget_shut_down(struct budget *budget) {
    budget_lock(budget);
    budget->shut_down = true;
    weir__room_drain_all(budget); /* so that every acquire comes to the lock */
    budget_unlock_and_serve(budget);
}

size_t weir__budget_destroy(struct budget *budget) {
    budget_lock(budget);
    budget->shut_down = true;
    if (budget->waited_on) /* their callbacks may try to acquire */
        weir__room_drain_all(budget);
    budget_unlock_and_serve(budget);
    weir__run_owed_callbacks();
    weir__registry_leave(&budget->member);
    size_t in_use = 0;
    for_each_class (cls, budget)
        in_use += weir_destroy(class_pool(cls));
    sync_mutex_destroy(&budget->monitor.lock.mutex);
    return in_use;
}

struct budget_stats weir__budget_stats(struct budget *budget) {
    struct budget_stats stats = {0};
    for_each_class (cls, budget) {
        weir_pool *pool = class_pool(cls);
        if (pool) {
            stats.in_use += weir_in_use(pool) * cls->cost;
            stats.held += weir__pool_bytes(pool);
        }
    }
    budget_lock(budget);
    stats.built = budget->limit - budget->room;
    stats.in_use = weir__room_is_kept(budget) ? budget->limit : min_size(stats.in_use, stats.built);
    stats.exhausted = budget->exhausted;
    for_each_class (cls, budget)
        stats.waiters += cls->threads.count + cls->callbacks.count;
    lock_drop(&budget->monitor.lock); /* nothing has changed */
    return stats;
}
