/* Gives memory back to the system. Blocks go in steps under the budget's lock, and their pages go
 * without it. Each loop stops at as many as there were at first, or it could go on for ever beside
 * a busy thread. */
#include "trim.h"

#include "room.h"

static void give_back_idle(struct size_class *cls) {
    struct budget *budget = cls->budget;
    for (size_t most = cls->idle.count, done = 0; done < most && cls->idle.count;) {
        weir__class_destruct_idle(cls);
        if (++done % WEIR_BUDGET_STEP == 0)
            budget_let_others_in(budget);
    }
    budget_unlock_and_serve(budget);
    weir_trim(class_pool(cls), SIZE_MAX); /* keeps every object, and only gives pages back */
    budget->hooks->give_back(cls);
    budget_lock(budget);
}

void weir__budget_give_back_excess(struct budget *budget) {
    if (budget_is_over(budget))
        for_each_class (cls, budget)
            if (cls->idle.count)
                give_back_idle(cls);
}

static size_t free_blocks(const struct size_class *cls) {
    return excess(cls->built, weir_in_use(class_pool(cls)));
}

/* Each block goes from free to room under the lock, so no acquire can fail for want of it. */
static size_t trim_class(struct size_class *cls, size_t keep) {
    size_t trimmed = 0;
    for (size_t most = excess(free_blocks(cls), keep); trimmed < most;) {
        void *block;
        if (weir_acquire_timed(class_pool(cls), 0, &block)) /* drains, if it must */
            break;
        weir__class_unbuild(cls, block);
        weir__class_destruct_idle(cls); /* at once, or an acquire might take the work on */
        if (++trimmed % WEIR_BUDGET_STEP == 0) {
            budget_let_others_in(cls->budget);
            most = min_size(most, trimmed + excess(free_blocks(cls), keep));
        }
    }
    return trimmed;
}

size_t weir__budget_trim(struct budget *budget, size_t keep) {
    size_t trimmed = 0;
    budget_lock(budget);
    for_each_class (cls, budget) {
        if (!class_pool(cls))
            continue;
        trimmed += trim_class(cls, keep / cls->cost) * cls->cost;
        keep -= min_size(free_blocks(cls), keep / cls->cost) * cls->cost;
        give_back_idle(cls);
    }
    weir__budget_reset_slack(budget);
    weir_pool *accounts = budget->accounts;
    budget_unlock_and_serve(budget);
    if (accounts)
        weir_trim(accounts, 0);
    return trimmed;
}
