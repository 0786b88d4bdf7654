/* Builds and unbuilds blocks, holds bytes back for families, and turns both into room. */
#include "ledger.h"

#include "../base/list.h"
#include "../base/tuning.h"
#include "../os/os.h"
#include "bound.h"

static void *take_spare(struct size_class *cls) {
    cls->budget->spare -= cls->cost;
    return weir__pool_take_aside(class_pool(cls), &cls->spare);
}

/* Follows the taking of new memory by a class, or by large blocks: see `struct usage`. */
static void note_growth(struct usage *usage, size_t *given_back, size_t bytes) {
    size_t again = min_size(bytes, *given_back);
    *given_back -= again;
    usage->regret += min_size(again, SIZE_MAX - usage->regret);
    usage->grew = true;
}

static size_t construct_blocks(struct size_class *cls, void **blocks, size_t most) {
    struct budget *budget = cls->budget;
    size_t n = weir__pool_build(class_pool(cls), blocks, most);
    for (size_t i = 0; budget->hooks->init_block && i < n; i++)
        budget->hooks->init_block(cls, blocks[i]);
    note_growth(&budget->usage, &cls->given_back, n * cls->cost);
    return n;
}

static void spend(struct budget *budget, size_t cost) {
    budget->spent += cost;
    budget->peak_built = max_size(budget->peak_built, budget->spent - budget->reserved);
}

/* Returns how many it built. New pages may come to `headroom`. */
static size_t build_in_class(struct size_class *cls, void **blocks, size_t most, size_t headroom) {
    size_t n = 0;
    while (n < most && cls->spare.count)
        blocks[n++] = take_spare(cls);
    cls->budget->footprint.headroom = headroom;
    if (n < most)
        n += construct_blocks(cls, blocks + n, most - n);
    cls->peak_built = max_size(cls->peak_built, cls->built += n);
    spend(cls->budget, n * cls->cost);
    return n;
}

static void *build_large(struct budget *budget, size_t cost, size_t alignment, bool guaranteed) {
    if ((budget->footprint.refused = !guaranteed && cost > bound_headroom(budget)))
        return NULL;
    size_t kept = budget->kept;
    void *block = budget->hooks->construct_large(budget, cost, alignment);
    if (block) {
        budget->large += cost;
        spend(budget, cost);
        size_t reused = kept - budget->kept;
        note_growth(&budget->usage, &budget->usage.large_given_back, excess(cost, reused));
    }
    return block;
}

void *weir__ledger_build(struct budget *budget, struct size_class *cls, size_t cost,
                         size_t alignment, bool guaranteed) {
    void *block;
    if (!cls)
        return build_large(budget, cost, alignment, guaranteed);
    /* A class that had no blocks was left out of the drain. */
    if (budget_is_short(budget))
        weir__pool_keep_drained(class_pool(cls), true);
    budget->footprint.refused = false;
    if (build_in_class(cls, &block, 1, bound_headroom(budget)))
        return block;
    if (guaranteed && budget->footprint.refused) {
        budget->footprint.refused = false;
        if (build_in_class(cls, &block, 1, SIZE_MAX))
            return block;
    }
    /* There are no more pages, but other threads' caches may have a block. */
    return cls->built && !weir_acquire_timed(class_pool(cls), 0, &block) ? block : NULL;
}

/* Small blocks then lie beside their thread's others, and that seldom needs the lock. A class that
 * is little used builds few. */
void weir__class_build_ahead(struct size_class *cls) {
    struct budget *budget = cls->budget;
    weir_pool *pool = class_pool(cls);
    if (!cls->batch || budget_is_short(budget) || budget->making_room || pool_is_kept_drained(pool))
        return;
    void *blocks[WEIR_BUDGET_STEP];
    size_t most = clamp_size(cls->built, 4 * CACHE_LINE / cls->cost, cls->batch);
    size_t room = excess(budget_room(budget), budget->line.held);
    most = min_size(min_size(most, WEIR_BUDGET_STEP), room / cls->cost);
    weir_release_many(pool, blocks, build_in_class(cls, blocks, most, bound_headroom(budget)));
}

static void count_unbuilt(struct size_class *cls, size_t n) {
    cls->built -= n;
    cls->budget->spent -= n * cls->cost;
    cls->budget->spare += n * cls->cost;
}

void weir__class_unbuild(struct size_class *cls, void *block) {
    weir__pool_set_aside(class_pool(cls), &cls->spare, block);
    count_unbuilt(cls, 1);
}

size_t weir__class_unbuild_depot(struct size_class *cls, size_t most) {
    size_t n = weir__pool_set_aside_free(class_pool(cls), &cls->spare, most);
    count_unbuilt(cls, n);
    return n;
}

void weir__class_destruct_spare(struct size_class *cls, size_t n) {
    cls->given_back += n * cls->cost;
    cls->budget->spare -= n * cls->cost;
    weir__pool_discard_aside(class_pool(cls), &cls->spare, n);
}

bool weir__class_discard(struct size_class *cls, void *block) {
    if (weir_discard(class_pool(cls), block))
        return false;
    cls->built--;
    cls->budget->spent -= cls->cost;
    return true;
}

void weir__ledger_forget_large(struct budget *budget, size_t bytes) {
    budget->large -= bytes;
    budget->spent -= bytes;
}

bool weir__ledger_balances(const struct budget *budget) {
    size_t built = 0, spare = 0;
    for_each_class (cls, budget) {
        weir_pool *pool = class_pool(cls);
        if ((pool ? weir__pool_built(pool) : 0) != cls->built + cls->spare.count ||
            (budget->exact && cls->built && !pool_is_kept_drained(pool)))
            return false;
        built += cls->built * cls->cost;
        spare += cls->spare.count * cls->cost;
    }
    return budget->spent == built + budget->large + budget->reserved && budget->spare == spare &&
           !(budget->exact && budget->listed.first);
}

/* What is held back for families. account.h has the rule that these keep. */

/* Sleeps rather than yields: the holder may be queued on another core, or have a lower priority. */
void weir__family_await(weir_account *root) {
    for (unsigned tries = 0;; tries++) {
        if (!load_relaxed(&root->locked) && family_try(root))
            return;
        if (tries < WEIR_DRAIN_SPINS)
            cpu_relax();
        else
            weir__os_nap();
    }
}

static void set_listed(weir_account *root, bool listed) {
    if (root->listed == listed)
        return;
    root->listed = listed;
    if (listed)
        list_insert(&root->budget->listed, root, NULL, next_listed, previous_listed);
    else
        list_remove(&root->budget->listed, root, next_listed, previous_listed);
}

void weir__share_settle(weir_account *root) {
    root->budget->reserved += root->owed - root->reserved;
    root->budget->spent += root->owed - root->reserved;
    root->reserved = root->owed;
    set_listed(root, false);
}

void weir__share_balance(weir_account *root) {
    struct budget *budget = root->budget;
    if (root->owed > root->reserved || budget_is_short(budget) || budget->making_room)
        weir__share_settle(root);
    else if (root->owed < root->reserved)
        set_listed(root, true);
}

void weir__share_settle_one(struct budget *budget) {
    weir_account *root = budget->listed.first;
    family_lock(root);
    weir__share_settle(root);
    family_unlock(root);
}

/* Where room comes from. */

void weir__ledger_drain_all(struct budget *budget) {
    for_each_class (cls, budget)
        if (class_pool(cls))
            weir__pool_keep_drained(class_pool(cls), true);
}

/* Unbuilds a class's free blocks until the room is `wanted`, or `*steps` runs out. */
static ALWAYS_INLINE void unbuild_free(struct size_class *cls, size_t wanted, bool drain,
                                       size_t *steps) {
    for (; cls->built && budget_room(cls->budget) < wanted && *steps; --*steps) {
        if (pool_is_bare(class_pool(cls)))
            return;
        if (drain)
            weir__pool_keep_drained(class_pool(cls), true);
        void *block = weir__pool_reclaim(class_pool(cls));
        if (!block)
            return;
        weir__class_unbuild(cls, block);
    }
}

/* The same for all classes but `cls`. Large blocks go first, since few of them make much room. */
static void unbuild_others(struct budget *budget, const struct size_class *cls, size_t wanted,
                           bool drain, size_t *steps) {
    for (struct size_class *other = budget->largest + 1;
         other > budget->smallest && budget_room(budget) < wanted;)
        if (--other != cls)
            unbuild_free(other, wanted, drain, steps);
}

/* A drain closes caches, so it comes last, and starts with the class that is short. */
void weir__ledger_gather(struct budget *budget, struct size_class *cls, size_t wanted,
                         size_t *steps) {
    unbuild_others(budget, cls, wanted, false, steps);
    for (; budget->listed.first && budget_room(budget) < wanted && *steps; --*steps)
        weir__share_settle_one(budget);
    if (cls)
        unbuild_free(cls, wanted, true, steps);
    unbuild_others(budget, cls, wanted, true, steps);
}

void *weir__class_find_free(struct size_class *cls) {
    struct budget *budget = cls->budget;
    size_t steps = WEIR_BUDGET_STEP;
    if (budget_is_short(budget)) {
        /* Without the heavy fence, a miss may have emptied a cache that no drain could. */
        unbuild_free(cls, SIZE_MAX, false, &steps);
        return NULL;
    }
    void *block = weir__pool_reclaim(class_pool(cls));
    if (!block && budget_room(budget) < cls->cost)
        unbuild_others(budget, cls, cls->cost * (1 + cls->batch), false, &steps);
    return block;
}

/* A class stays drained after the need has passed, until its next release comes here. */
void weir__class_note_release(struct size_class *cls) {
    struct budget *budget = cls->budget;
    if (budget_is_short(budget))
        unbuild_free(cls, SIZE_MAX, false, &(size_t){WEIR_BUDGET_STEP});
    else if (budget->making_room)
        unbuild_free(cls, SIZE_MAX, false, &(size_t){1});
    else if (!budget->shut_down)
        weir__pool_keep_drained(class_pool(cls), false);
}
