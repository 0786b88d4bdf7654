/* Buffers through accounts. The budget does the counting, and a block remembers who pays for it. */
#include "../budget/account.h"
#include "../os/os.h"
#include "buffer.h"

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

/* Acquires `size` bytes, or unless `whole`, as many as the limits and the budget allow. */
static NOINLINE int acquire_charged_slowly(weir_account *account, size_t size, weir_buf *out,
                                           bool whole) {
    if (account_check(account))
        return refuse_buf(EINVAL, out);
    weir_bufpool *pool = weir_account_pool(account);
    if (size > pool->largest->size)
        return refuse_buf(EMSGSIZE, out);
    struct size_class *cls = class_holding(pool, size);
    void *taken = size < pool->quick_below ? NULL : account_take_free(account, cls);
    int error =
        taken ? 0 : weir__account_acquire(account, cls, whole ? cls : pool->classes, &taken);
    if (error)
        return refuse_buf(error, out);
    ((struct block *)taken)->account = account;
    return hand_out_any_block(taken, size, out);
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
    if (account->open)
        size = min_size(size, weir_account_pool(account)->largest->size);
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

int weir_account_notify(weir_account *account, size_t size, weir_waiter *waiter) {
    if (account_check(account))
        return EINVAL;
    weir_bufpool *pool = weir_account_pool(account);
    if (size > pool->largest->size)
        return EMSGSIZE;
    return weir__account_notify(account, class_holding(pool, size)->cost, waiter);
}
