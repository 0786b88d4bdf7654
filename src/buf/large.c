/* Blocks of a size that no class suits, for a long pullup or a long list of pieces. */
#include "chain.h"

#include "../budget/space.h"

/* Its block names the account that pays for it, as any other does. */
struct large {
    struct outside outside;
    _Alignas(WEIR_MAX_ALIGN_) unsigned char bytes[];
};

static void release_large(void *context) {
    static void *(*const volatile wipe)(void *, int, size_t) = memset; /* even before free() */
    struct large *large = context;
    size_t size = (size_t)(large->outside.block.end - large->bytes);
    weir_bufpool *pool = block_pool(&large->outside.block);
    if (pool->flags & WEIR_WIPE)
        wipe(large->bytes, 0, size);
    weir__space_give_back(&pool->budget, large->outside.block.account, size);
}

/* For bytes that have been charged. */
static int allocate_large(weir_bufpool *pool, weir_account *account, size_t size, weir_buf *out) {
    struct large *large = allocate_quietly(sizeof *large + size);
    if (!large) {
        weir__space_give_back(&pool->budget, account, size);
        return ENOMEM;
    }
    *out = init_outside(&large->outside, large->bytes, size, release_large, large);
    large->outside.block.account = account;
    large->outside.block.extras |= BLOCK_LARGE;
    large->outside.pool = pool;
    return 0;
}

int weir__acquire_large(weir_bufpool *pool, weir_account *account, size_t size, weir_buf *out) {
    if (size > PTRDIFF_MAX - sizeof(struct large))
        return EOVERFLOW;
    int error = weir__space_take(&pool->budget, account, size);
    return error ? error : allocate_large(pool, account, size, out);
}

int weir__chain_acquire_if_open(struct byte_chain *chain, weir_account *payer,
                                struct size_class *cls, size_t size, weir_buf *out) {
    weir_bufpool *pool = chain->pool;
    if (!payer)
        return cls ? weir_buf_acquire(pool, size, out) : weir__acquire_large(pool, NULL, size, out);
    struct claim claim = {
        .account = payer, .cost = cls ? cls->cost : size, .cls = cls, .least = cls};
    int error = weir__space_claim_if_open(&pool->budget, &claim, chain->account_mark);
    if (error)
        return error;
    if (!cls)
        return allocate_large(pool, payer, size, out);
    ((struct block *)claim.block)->account = payer;
    return hand_out_any_block(claim.block, size, out);
}
