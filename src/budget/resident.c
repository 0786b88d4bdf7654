/* Gives memory back to the system unasked. There are three reasons to:
 *
 *  - Spare blocks hold too much above the limit.
 *  - Memory has grown while much of it lies idle in other classes. A class's pages can serve
 * another only by way of the system.
 *  - A block could not be built, for the bound of bound.h or for want of memory.
 *
 * The second keeps memory near the most that was ever needed at once. Every page that goes back and
 * is wanted again costs a fault, so the budget remembers such `regret`, and leaves as much more
 * idle. A load that alternates between two sizes thus pays once.
 *
 * Everything here needs the budget's lock, and pauses. */
#include "resident.h"

#include "../base/tuning.h"
#include "bound.h"
#include "wait.h"

void weir__budget_pause(struct budget *budget) {
    weir__let_others_in(&budget->monitor, weir__wait_serve);
}

void weir__budget_step_out(struct budget *budget) {
    weir__unlock_and_serve(&budget->monitor, weir__wait_serve);
}

/* Blocks go in steps under the lock, and their pages go without it. Returns how many went. */
static size_t give_back_some(struct size_class *cls, size_t most) {
    struct budget *budget = cls->budget;
    size_t done = 0;
    for (size_t n; (n = min_size(min_size(most - done, cls->spare.count), WEIR_BUDGET_STEP));) {
        weir__class_destruct_spare(cls, n);
        done += n;
        if (n == WEIR_BUDGET_STEP)
            weir__budget_pause(budget);
    }
    cls->strays = 0;
    weir__budget_step_out(budget);
    weir_trim(class_pool(cls), SIZE_MAX); /* keeps every object, and only gives pages back */
    budget_step_in(budget);
    return done;
}

/* It stops at as many as there were at first, or it could go on for ever beside a busy thread. */
void weir__class_give_back(struct size_class *cls) {
    give_back_some(cls, cls->spare.count);
}

/* 1. Above the limit. */

/* Under a lowered limit every release adds spare memory that is above it, and the slack may be
 * tiny. Waiting for this part of the surplus keeps the system calls few. */
enum { SURPLUS_DIVISOR = 32 };

static bool has_too_much_spare(const struct budget *budget) {
    size_t spare = budget->spare + budget->kept;
    return excess(spare, budget_room(budget)) > budget->slack &&
           spare >= budget_surplus(budget) / SURPLUS_DIVISOR;
}

static void give_back_spare(struct budget *budget) {
    for_each_class (cls, budget)
        if (cls->spare.count)
            weir__class_give_back(cls);
    budget_give_back_kept(budget, excess(budget->kept, budget_room(budget)));
}

/* 2. Idle. */

/* The budget looks again once its memory has grown by this part of what it needs. */
enum { STEP_DIVISOR = 32 };

/* Regret leaves as much idle as was ever needed, or this if that is more. */
#define LEAST_TOLERANCE ((size_t)8 << 20)
#define IDLE_PER_THREAD ((size_t)512 << 10)

static size_t idle_blocks(const struct size_class *cls) {
    return cls->spare.count + (cls->built ? class_free_blocks(cls) : 0);
}

/* Unbuilds blocks from the depot until `wanted` are spare. False if it runs out. */
static bool make_spare(struct size_class *cls, size_t wanted) {
    for (size_t left = excess(wanted, cls->spare.count), n; left; left -= n) {
        if (!(n = weir__class_unbuild_depot(cls, min_size(left, WEIR_BUDGET_STEP))))
            return false;
        if (n == WEIR_BUDGET_STEP)
            weir__budget_pause(cls->budget);
    }
    return true;
}

/* Gives back up to `wanted` idle blocks, and returns how many. The caches come last. */
static size_t shed_class(struct size_class *cls, size_t wanted) {
    wanted = min_size(wanted, idle_blocks(cls));
    if (!make_spare(cls, wanted)) {
        weir__pool_empty_caches(class_pool(cls));
        make_spare(cls, wanted);
    }
    return give_back_some(cls, wanted);
}

static void shed_kept(struct budget *budget, size_t bytes) {
    size_t given = budget_give_back_kept(budget, bytes);
    budget->large_given_back += given;
}

/* NULL if none has enough to be worth the system calls. Adds all that is idle to `*total`. */
static struct size_class *idlest_class(struct budget *budget, size_t *total) {
    struct size_class *idlest = NULL;
    size_t most = WEIR_IDLE_STEP / 4;
    for_each_class (cls, budget) {
        size_t idle = idle_blocks(cls) * cls->cost;
        *total += idle;
        if (idle > most) {
            most = idle;
            idlest = cls;
        }
    }
    return idlest;
}

/* Blocks that were freed in no order empty no page until most have gone, and the last few would pin
 * nearly all of them. So if a part yields little, the rest of the class follows. It stops after as
 * much as was `idle` at first. */
static void shed_down_to(struct budget *budget, size_t target, size_t idle) {
    shed_kept(budget, excess(memory_of_blocks(budget), target));
    for (size_t before; idle && (before = memory_of_blocks(budget)) > target;) {
        struct size_class *cls = idlest_class(budget, &(size_t){0});
        size_t shed = cls ? shed_class(cls, (before - target) / cls->cost + 1) * cls->cost : 0;
        if (excess(before, memory_of_blocks(budget)) < shed / 2)
            shed += shed_class(cls, SIZE_MAX) * cls->cost;
        idle = shed ? excess(idle, shed) : 0;
    }
}

/* A thread that is not running has its working set in its caches, where that looks idle. */
static size_t left_to_other_threads(const struct budget *budget) {
    size_t threads = 1;
    for_each_class (cls, budget)
        if (class_pool(cls))
            threads = max_size(threads, load_relaxed(&class_pool(cls)->caches.count));
    return min_size(threads - 1, budget->limit / 8 / IDLE_PER_THREAD) * IDLE_PER_THREAD;
}

static void follow_use(struct budget *budget) {
    size_t held = memory_of_blocks(budget), idle = budget->kept;
    idlest_class(budget, &idle);
    size_t need = budget->peak_need = max_size(budget->peak_need, excess(held, idle));
    size_t step = max_size(need / STEP_DIVISOR, WEIR_IDLE_STEP);
    size_t tolerated = 2 * step + min_size(budget->regret, max_size(need, LEAST_TOLERANCE));
    tolerated += left_to_other_threads(budget);
    size_t most = min_size(need + min_size(tolerated, SIZE_MAX - need), bound_on_blocks(budget));
    /* Others that go on building meanwhile soon come here too, and so cannot outrun this. */
    budget->look_above = held + step / 2;
    if (held > most)
        shed_down_to(budget, excess(most, step), idle);
    budget->look_above = max_size(most, memory_of_blocks(budget) + step / 2);
}

/* The call that made the memory grow pays for the look, and not whichever comes by. */
void weir__budget_tidy(struct budget *budget) {
    bool grew = budget->grew;
    budget->grew = false;
    if (has_too_much_spare(budget))
        give_back_spare(budget);
    if (grew && memory_of_blocks(budget) > budget->look_above)
        follow_use(budget);
    bound_share_with_caches(budget);
}

/* 3. Out of memory. */

/* Others may take what a claim has freed while it pauses, but cannot keep it here for ever. */
enum { MOST_RELIEFS = 8 };

bool weir__budget_relieve(struct budget *budget, struct claim *claim) {
    if (claim->reliefs == MOST_RELIEFS || claim->optional)
        return false;
    size_t shed = budget->kept;
    shed_kept(budget, budget->kept);
    /* Even a class with nothing idle may have pages that another thread is yet to give back. */
    for_each_class (cls, budget)
        if (class_pool(cls))
            shed += shed_class(cls, SIZE_MAX);
    claim->reliefs = shed ? claim->reliefs + 1 : MOST_RELIEFS;
    return true;
}

/* Strays: blocks that lie above a page that was given back. No window covers them, so each release
 * is a call, and one that went round and round in a cache would stay that slow. */

bool weir__class_drop_stray(struct size_class *cls, void *block) {
    struct budget *budget = cls->budget;
    if (!weir__class_discard(cls, block))
        return false;
    if (++cls->strays * cls->cost > max_size(cls->built * cls->cost / STEP_DIVISOR, WEIR_IDLE_STEP))
        give_back_some(cls, 0);
    weir__wait_expire(budget);
    return true;
}
