/* Whenever a budget's lock is free:
 *
 *     spent             =  the sum of built * cost, + large + reserved
 *     idle              =  the sum of idle * cost
 *     a pool's objects  =  its class's built + idle
 *
 * The room is the limit less what is spent. That passes the limit only if the limit was lowered.
 *
 * A built block is free or in use. An idle one has been unbuilt: it is not charged and cannot be
 * acquired, but still has its memory, so building it again takes no more than counting. Idle blocks
 * may hold memory above the limit by `slack`. With none, a full budget would make system calls
 * whenever room moved from one class to another.
 *
 * A call that drops the lock midway holds no room, and no block but the one that it is to return,
 * so the child of a fork has nothing to undo. */
#include "ledger.h"

/* The slack starts at this part of the limit. */
enum { FIRST_SLACK_DIVISOR = 32 };

/* A class that needs memory again after giving some back shows that the load moves to and fro. The
 * slack then grows by as much, up to this or half of the limit. */
#define MOST_GROWN_SLACK ((size_t)4 << 20)

static void *take_idle(struct size_class *cls) {
    cls->budget->idle -= cls->cost;
    return weir__pool_take_aside(class_pool(cls), &cls->idle);
}

static void *construct_block(struct size_class *cls) {
    struct budget *budget = cls->budget;
    void *block = weir__pool_build(class_pool(cls));
    if (!block || (budget->hooks->construct && !budget->hooks->construct(cls, block))) {
        weir_discard(class_pool(cls), block);
        return NULL;
    }
    if (cls->given_back) {
        cls->given_back--;
        size_t most = min_size(budget->limit / 2, MOST_GROWN_SLACK);
        budget->slack += min_size(cls->cost, excess(most, budget->slack));
    }
    return block;
}

static void spend(struct budget *budget, size_t cost) {
    budget->spent += cost;
    budget->peak_built = max_size(budget->peak_built, budget->spent - budget->reserved);
}

static void *build_large(const struct size_class *cls) {
    void *block = cls->budget->hooks->construct_large(cls);
    if (block) {
        cls->budget->large += cls->cost;
        spend(cls->budget, cls->cost);
    }
    return block;
}

void *weir__class_build(struct size_class *cls) {
    if (cls->large_alignment)
        return build_large(cls);
    void *block = cls->idle.count ? take_idle(cls) : construct_block(cls);
    if (block) {
        cls->peak_built = max_size(cls->peak_built, ++cls->built);
        spend(cls->budget, cls->cost);
    }
    return block;
}

void weir__class_unbuild(struct size_class *cls, void *block) {
    weir__pool_set_aside(class_pool(cls), &cls->idle, block);
    cls->built--;
    cls->budget->spent -= cls->cost;
    cls->budget->idle += cls->cost;
}

void weir__class_destruct_idle(struct size_class *cls) {
    void *block = take_idle(cls);
    if (cls->budget->hooks->destruct)
        cls->budget->hooks->destruct(cls, block);
    weir_discard(class_pool(cls), block);
    cls->given_back++;
}

void weir__budget_reserve(struct budget *budget, size_t before, size_t after) {
    budget->reserved += after - before;
    budget->spent += after - before;
}

void weir__budget_forget_large(struct budget *budget, size_t bytes) {
    budget->large -= bytes;
    budget->spent -= bytes;
}

void weir__budget_reset_slack(struct budget *budget) {
    budget->slack = budget->limit / FIRST_SLACK_DIVISOR;
    for_each_class (cls, budget)
        cls->given_back = 0;
}

bool weir__budget_balances(const struct budget *budget) {
    size_t built = 0, idle = 0;
    for_each_class (cls, budget) {
        size_t objects = class_pool(cls) ? weir__pool_built(class_pool(cls)) : 0;
        if (objects != cls->built + cls->idle.count)
            return false;
        built += cls->built * cls->cost;
        idle += cls->idle.count * cls->cost;
    }
    return budget->spent == built + budget->large + budget->reserved && budget->idle == idle;
}
