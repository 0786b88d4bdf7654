/* Gives memory back to the system. A class has one way to do that, weir__class_shed(). It sheds
 * *idle* blocks, which are those that are free or spare. trim.c calls it when the user asks. The
 * rest of this file has the four reasons to call it unasked:
 *
 *  1. Spare blocks hold too much above the limit.
 *  2. Memory has grown while much of it lies idle in other classes. A class's pages can serve
 *     another only by way of the system.
 *  3. A block could not be built, for the bound of bound.h or for want of memory.
 *  4. A block that is in constant use lies where each release of it is slow.
 *
 * Every page that goes back and is wanted again costs a fault. So the first two leave as much more
 * idle as the budget has `regret`, and a load that alternates between two sizes pays only once.
 *
 * Everything here needs the budget's lock, and pauses. */
#include "resident.h"

#include "../base/tuning.h"
#include "bound.h"
#include "wait.h"

static size_t idle_blocks(const struct size_class *cls) {
    return cls->spare.count + (cls->built ? class_free_blocks(cls) : 0);
}

/* Destructs up to `most` blocks that are spare or in the depot, with no pause. Returns how many.
 * Each goes from free to room under the lock, so no acquire can fail for want of it. */
static size_t destruct_idle(struct size_class *cls, size_t most) {
    weir__class_unbuild_depot(cls, excess(most, cls->spare.count));
    size_t n = min_size(most, cls->spare.count);
    weir__class_destruct_spare(cls, n);
    return n;
}

/* It stops at as many as were idle at first, or it could go on for ever beside a busy thread. */
size_t weir__class_shed(struct size_class *cls, size_t most, size_t keep) {
    struct budget *budget = cls->budget;
    size_t shed = 0;
    bool caches_emptied = false;
    most = min_size(most, idle_blocks(cls));
    while (shed < most) {
        size_t step = min_size(most - shed, WEIR_BUDGET_STEP);
        if (keep) /* others may have taken free blocks during a pause */
            step = min_size(step, cls->spare.count + excess(class_free_blocks(cls), keep));
        size_t n = destruct_idle(cls, step);
        shed += n;
        if (n == WEIR_BUDGET_STEP) {
            weir__budget_pause(budget);
        } else if (n < step && !caches_emptied) {
            weir__pool_empty_caches(class_pool(cls));
            caches_emptied = true;
        } else {
            break;
        }
    }
    cls->strays = 0;
    weir__budget_step_out(budget);
    weir_trim(class_pool(cls), SIZE_MAX); /* keeps every object, and only gives pages back */
    budget_step_in(budget);
    return shed;
}

void weir__budget_forget_usage(struct budget *budget) {
    budget->usage = (struct usage){0};
    for_each_class (cls, budget)
        cls->given_back = 0;
}

/* 1. Above the limit. */

/* Spare memory may pass the limit by a slack, or a full budget would make system calls whenever
 * room moved between classes. The slack starts at this part of the limit. */
enum { SLACK_DIVISOR = 32 };

/* Regret raises the slack up to this, or to half of the limit if that is less. Only spare blocks
 * may use the rise, and not kept pages: those serve a large block of any size as they are. */
#define MOST_RAISED_SLACK ((size_t)4 << 20)

static size_t slack_of(const struct budget *budget) {
    size_t first = budget->limit / SLACK_DIVISOR;
    size_t most = min_size(budget->limit / 2, MOST_RAISED_SLACK);
    size_t rise = min_size(budget->usage.regret, budget->spare);
    return first + min_size(rise, excess(most, first));
}

/* Under a lowered limit every release adds spare memory that is above it, and the slack may be
 * tiny. Waiting for the same part of the surplus keeps the system calls few. */
static bool has_too_much_spare(const struct budget *budget) {
    size_t spare = budget->spare + budget->kept;
    return spare > budget_room(budget) && spare - budget_room(budget) > slack_of(budget) &&
           spare >= budget_surplus(budget) / SLACK_DIVISOR;
}

static void give_back_spare(struct budget *budget) {
    for_each_class (cls, budget)
        if (cls->spare.count)
            weir__class_shed(cls, cls->spare.count, 0);
    budget_give_back_kept(budget, excess(budget->kept, budget_room(budget)));
}

/* 2. Idle. This keeps memory near the most that was ever needed at once. */

/* The budget looks again once its memory has grown by this part of what it needs. */
enum { STEP_DIVISOR = 32 };

/* Regret leaves as much idle as was ever needed, or this if that is more. */
#define LEAST_TOLERANCE ((size_t)8 << 20)
#define IDLE_PER_THREAD ((size_t)512 << 10)

static void shed_kept(struct budget *budget, size_t bytes) {
    size_t given = budget_give_back_kept(budget, bytes);
    budget->usage.large_given_back += given;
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
        if (!cls)
            return;
        size_t shed = weir__class_shed(cls, (before - target) / cls->cost + 1, 0) * cls->cost;
        if (excess(before, memory_of_blocks(budget)) < shed / 2)
            shed += weir__class_shed(cls, SIZE_MAX, 0) * cls->cost;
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
    struct usage *usage = &budget->usage;
    size_t held = memory_of_blocks(budget), idle = budget->kept;
    idlest_class(budget, &idle);
    size_t need = usage->peak_need = max_size(usage->peak_need, excess(held, idle));
    size_t step = max_size(need / STEP_DIVISOR, WEIR_IDLE_STEP);
    size_t tolerated = 2 * step + min_size(usage->regret, max_size(need, LEAST_TOLERANCE));
    tolerated += left_to_other_threads(budget);
    size_t most = min_size(need + min_size(tolerated, SIZE_MAX - need), bound_on_blocks(budget));
    /* Others that go on building meanwhile soon come here too, and so cannot outrun this. */
    usage->look_above = held + step / 2;
    if (held > most)
        shed_down_to(budget, excess(most, step), idle);
    usage->look_above = max_size(most, memory_of_blocks(budget) + step / 2);
}

/* The call that made the memory grow pays for the look, and not whichever comes by. */
void weir__budget_tidy(struct budget *budget) {
    bool grew = budget->usage.grew;
    budget->usage.grew = false;
    if (has_too_much_spare(budget))
        give_back_spare(budget);
    if (grew && memory_of_blocks(budget) > budget->usage.look_above)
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
            shed += weir__class_shed(cls, SIZE_MAX, 0);
    claim->reliefs = shed ? claim->reliefs + 1 : MOST_RELIEFS;
    return true;
}

/* 4. Strays: blocks that lie above a page that was given back. No window covers them, so each
 * release is a call, and one that went round and round in a cache would stay that slow. The pages
 * of those that are dropped go back in batches. */

bool weir__class_drop_stray(struct size_class *cls, void *block) {
    struct budget *budget = cls->budget;
    if (!weir__class_discard(cls, block))
        return false;
    if (++cls->strays * cls->cost > max_size(cls->built * cls->cost / STEP_DIVISOR, WEIR_IDLE_STEP))
        weir__class_shed(cls, 0, 0);
    weir__wait_expire(budget);
    return true;
}
