/* Turns a notify's size, and the note of the thread's last refusal, into the room to wait for.
 * shortfall.h says why that must be neither too much nor too little. */
#include "shortfall.h"

static size_t sum_or_most(size_t a, size_t b) {
    return a + min_size(b, SIZE_MAX - a);
}

/* The least room in which a chain finds blocks for `n` bytes, in at most `blocks` of them. Each
 * time it takes the class that holds the rest, or else the largest that has room. */
static size_t cost_of_blocks(weir_bufpool *pool, size_t n, size_t blocks) {
    size_t least = SIZE_MAX, spent = 0;
    for (const struct size_class *cls = pool->largest;; cls--) {
        size_t count = n / cls->size, cost;
        if (count > blocks || product_overflows(count, cls->cost, &cost))
            return least;
        spent = sum_or_most(spent, cost);
        blocks -= count;
        if (!(n %= cls->size))
            return min_size(least, spent);
        if (blocks)
            least = min_size(least, sum_or_most(spent, cls->cost));
        if (cls == pool->classes)
            return least;
    }
}

size_t weir__shortfall_cost(weir_bufpool *pool, const weir_account *account, size_t size,
                            bool *is_addition) {
    struct shortfall *latest = &weir__own_note()->shortfall;
    bool matches = latest->budget == &pool->budget && latest->account == account;
    *is_addition = matches && !latest->most_blocks && size == latest->most;
    if (!*is_addition && !(matches && latest->most_blocks)) {
        size_t whole = size ? (size - 1) / pool->largest->size : 0, cost;
        if (product_overflows(whole, pool->largest->cost, &cost))
            return SIZE_MAX;
        cost = sum_or_most(cost, class_holding(pool, size - whole * pool->largest->size)->cost);
        return cost_after_refusal(&pool->budget, account, size, cost);
    }
    latest->budget = NULL;
    size = excess(clamp_size(size, latest->least, latest->most), latest->own);
    return cost_of_blocks(pool, max_size(size, 1),
                          latest->most_blocks ? latest->most_blocks : SIZE_MAX);
}
