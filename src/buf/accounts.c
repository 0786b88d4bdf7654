/* Buffers through accounts, and asking to be told of room. The budget does the counting, and a
 * block remembers who pays for it. */
#include "../budget/account.h"
#include "../os/os.h"
#include "buffer.h"
#include "shortfall.h"

weir_bufpool *weir_account_pool(const weir_account *account) {
    return container_of(account->budget, weir_bufpool, budget);
}

enum { MOST_DEPTH = 8 };

static bool is_too_deep(const weir_account *parent) {
    size_t depth = 1;
    for (; parent && depth <= MOST_DEPTH; parent = parent->parent)
        depth++;
    return depth > MOST_DEPTH;
}

weir_account *weir_account_open(weir_bufpool *pool, const weir_account_config *config) {
    if (config && !is_too_deep(config->parent))
        return weir__account_open(&pool->budget, config);
    weir__os_set_errno(EINVAL);
    return NULL;
}

int weir_each_account(weir_bufpool *pool, int (*visit)(weir_account *account, void *context),
                      void *context) {
    return visit ? weir__accounts_visit(&pool->budget, visit, context) : EINVAL;
}

/* Acquires `size` bytes, or unless `whole`, as many as the limits and the budget allow. */
static NOINLINE int acquire_charged_slowly(weir_account *account, size_t size, weir_buf *out,
                                           bool whole) {
    if (account_check(account))
        return refuse_buf(EINVAL, out);
    weir_bufpool *pool = weir_account_pool(account);
    bool more_follows = size > pool->largest->size;
    if (more_follows && whole)
        return refuse_buf(EMSGSIZE, out);
    size = min_size(size, pool->largest->size);
    struct size_class *cls = class_holding(pool, size);
    struct claim claim = {.account = account,
                          .cost = cls->cost,
                          .cls = cls,
                          .least = whole ? cls : pool->classes,
                          .more_follows = more_follows};
    claim.block =
        size < pool->quick_below && !more_follows ? NULL : account_take_free(account, cls);
    int error = claim.block ? 0 : weir__claim(&pool->budget, &claim);
    if (error)
        return refuse_buf(error, out);
    ((struct block *)claim.block)->account = account;
    return hand_out_any_block(claim.block, size, out);
}

static ALWAYS_INLINE int acquire_charged(weir_account *account, size_t size, weir_buf *out,
                                         bool whole) {
    weir_bufpool *pool = container_of(account->budget, weir_bufpool, budget);
    struct block *block;
    if (!likely(account->open && size < pool->quick_below &&
                (block = account_take_free(account, class_from(pool, size, size)))))
        return acquire_charged_slowly(account, size, out, whole);
    block->account = account;
    return hand_out_block(block, size, out);
}

NOINLINE int weir_account_acquire(weir_account *account, size_t size, weir_buf *out) {
    return acquire_charged(account, size, out, true);
}

NOINLINE int weir__account_acquire_some(weir_account *account, size_t size, weir_buf *out) {
    return acquire_charged(account, size, out, false);
}

int weir_account_adopt(weir_account *account, weir_buf *buf) {
    struct block *block = block_of(buf);
    if (account_check(account) || !buf_is_sound(buf) || block->extras & BLOCK_OUTSIDE ||
        block->cls->budget != account->budget)
        return EINVAL;
    if (block->account == account)
        return 0;
    if (!block_is_sole(block))
        return EBUSY;
    int error = weir__account_adopt(account, block->account, block->cls->cost);
    if (!error)
        block->account = account;
    return error;
}

/* The least of the budget and the limits above an account, which may be NULL. */
static size_t tightest_limit(weir_bufpool *pool, const weir_account *account) {
    budget_enter(&pool->budget);
    size_t limit = pool->budget.limit;
    for (; account; account = account->parent)
        limit = min_size(limit, account->given_limit);
    budget_leave(&pool->budget);
    return limit;
}

/* Above the largest class, `size` may be for a charge, which costs just that, or for a chain's
 * blocks, which cost more. Unless it is known which, it waits for the blocks if they could fit. */
static int notify_of_room(weir_bufpool *pool, weir_account *account, size_t size,
                          weir_waiter *waiter) {
    bool is_addition;
    struct claim claim = {.kind = CLAIM_NOTICE, .account = account, .waiter = waiter};
    claim.cost = weir__shortfall_cost(pool, account, size, &is_addition);
    if (size > pool->largest->size) {
        size_t limit = min_size(tightest_limit(pool, account), PTRDIFF_MAX);
        if (claim.cost > limit && (is_addition || size > limit))
            return EMSGSIZE;
        claim.cost = claim.cost > limit ? size : claim.cost;
    }
    return weir__claim(&pool->budget, &claim);
}

int weir_bufpool_notify(weir_bufpool *pool, size_t size, weir_waiter *waiter) {
    return notify_of_room(pool, NULL, size, waiter);
}

int weir_account_notify(weir_account *account, size_t size, weir_waiter *waiter) {
    return account_check(account)
               ? EINVAL
               : notify_of_room(weir_account_pool(account), account, size, waiter);
}
