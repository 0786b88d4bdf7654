/* Gives free blocks back to the system: when the user asks, and when they have not been needed for
 * an interval. */
#include "../base/tuning.h"
#include "../os/os.h"
#include "ledger.h"
#include "resident.h"

/* Gives back every spare block, and up to `most` free ones but for `keep`. Returns how many free
 * ones went. */
static size_t trim_class(struct size_class *cls, size_t most, size_t keep) {
    size_t spare = cls->spare.count;
    return excess(weir__class_shed(cls, spare + most, keep), spare);
}

size_t weir__budget_trim(struct budget *budget, size_t keep) {
    size_t trimmed = 0;
    budget_enter(budget);
    for_each_class (cls, budget) {
        if (!class_pool(cls))
            continue;
        trimmed += trim_class(cls, cls->built, keep / cls->cost) * cls->cost;
        keep -= min_size(class_free_blocks(cls), keep / cls->cost) * cls->cost;
    }
    trimmed += budget_give_back_kept(budget, excess(budget->kept, keep));
    weir__budget_forget_usage(budget);
    weir_pool *accounts = budget->accounts;
    budget_leave(budget);
    if (accounts)
        weir_trim(accounts, 0);
    return trimmed;
}

/* Ageing: see `struct demand`. */

/* What one call of weir_maintain() gives back, or one block if that is more. */
#define MOST_AGED_BYTES ((size_t)32 << 20)

enum { MOST_AGED_BLOCKS = 32768 };

static void end_interval(struct budget *budget) {
    budget->interval_start = 0;
    for_each_class (cls, budget)
        if (class_pool(cls))
            demand_end(&cls->demand, &class_pool(cls)->depot, cls->built);
}

/* True if some are left for the next call. */
static bool trim_unneeded(struct budget *budget) {
    size_t bytes = MOST_AGED_BYTES, blocks = MOST_AGED_BLOCKS;
    for_each_class (cls, budget) {
        size_t most =
            min_size(min_size(cls->demand.unneeded, blocks), (bytes + cls->cost - 1) / cls->cost);
        cls->demand.unneeded -= most;
        blocks -= most;
        bytes = excess(bytes, most * cls->cost);
        if ((most || cls->spare.count) && trim_class(cls, most, 0) < most)
            cls->demand.unneeded = 0; /* they are needed after all */
        if (cls->demand.unneeded)
            return true;
    }
    size_t most = min_size(budget->unneeded_kept, bytes);
    budget->unneeded_kept -= most;
    budget_give_back_kept(budget, most);
    return budget->unneeded_kept;
}

/* The memory of closed accounts, but for as many as the interval had at once. Returns likewise. */
static bool trim_closed_accounts(struct budget *budget) {
    weir_pool *accounts = budget->accounts;
    size_t built = accounts ? weir__pool_built(accounts) : 0;
    size_t stay = max_size(budget->peak_accounts, excess(built, MOST_AGED_BLOCKS));
    if (built <= stay)
        return false;
    size_t keep = stay - budget->account_count;
    budget_leave(budget);
    bool trimmed = weir_trim(accounts, keep);
    budget_enter(budget);
    return trimmed && stay > budget->peak_accounts;
}

/* After the trim, which would itself look like a need. */
static void start_interval(struct budget *budget) {
    budget->interval_start = weir__os_now();
    budget->peak_accounts = budget->account_count;
    budget->usage.peak_need = budget->usage.look_above = 0;
    budget->usage.regret /= 2;
    budget->unneeded_kept = budget->kept;
    for_each_class (cls, budget) {
        if (cls->built)
            weir__pool_empty_caches(class_pool(cls));
        if (class_pool(cls))
            demand_begin(&cls->demand, &class_pool(cls)->depot, cls->built);
    }
}

int64_t weir__budget_age(struct budget *budget) {
    if (budget->interval_start && weir__os_now() - budget->interval_start >= budget->max_idle_ns)
        end_interval(budget);
    /* A trim drops the lock, so another call may have started the next interval. */
    if (!budget->interval_start && !trim_unneeded(budget) && !trim_closed_accounts(budget) &&
        !budget->interval_start)
        start_interval(budget);
    int64_t start = budget->interval_start;
    int64_t left = start ? budget->max_idle_ns - (weir__os_now() - start) : 0;
    return earlier(later(left, 0), MAINTAIN_AT_LEAST_EVERY_NS);
}
