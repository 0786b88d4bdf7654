/* Pieces whose memory is not a buffer pool's.
 *
 * Such a block counts one reference more than there are. It thus always looks shared, and no call
 * writes to it. Only chains refer to it, so its descriptor can go with the last reference. */
#include "chain.h"

#include "../budget/account.h"
#include <errno.h>
#include <stdlib.h>

static weir_buf init_outside(struct outside *outside, const void *bytes, size_t n,
                             void (*release)(void *), void *context) {
    unsigned char *start = (unsigned char *)(uintptr_t)bytes;
    *outside = (struct outside){
        .block = {.data = start, .start = start, .end = start + n, .extras = BLOCK_OUTSIDE},
        .release = release,
        .context = context,
    };
    refs_set(&outside->block.refs, 2);
    return (weir_buf){start, n, &outside->block};
}

static void *allocate_outside(size_t size) {
    int saved = errno;
    void *memory = malloc(size);
    errno = saved;
    return memory;
}

int weir_chain_wrap(weir_chain *queue, const void *bytes, size_t n, void (*release)(void *context),
                    void *context) {
    struct byte_chain *chain = chain_of(queue);
    if (!n) {
        weir__outside_finish(NULL, release, context);
        return 0;
    }
    if (!bytes)
        return EINVAL;
    if (n > PTRDIFF_MAX || n > UINTPTR_MAX - (uintptr_t)bytes)
        return EOVERFLOW;
    int error = chain_prepare(chain, 1, n);
    if (error)
        return error;
    struct outside *outside = allocate_outside(sizeof *outside);
    if (!outside)
        return ENOMEM;
    weir_buf piece = init_outside(outside, bytes, n, release, context);
    chain_push(chain, &piece);
    return 0;
}

/* The memory of a large pullup, or of a bridge. A pullup's is charged to an account of its own,
 * within the chain's, because a charge on the chain's would end if that were closed first. */
struct copy {
    struct outside outside;
    weir_account *account;
    bool wiped;
    _Alignas(WEIR_MAX_ALIGN_) unsigned char bytes[];
};

static void release_copy(void *context) {
    static void *(*const volatile wipe)(void *, int, size_t) = memset; /* even before free() */
    struct copy *copy = context;
    if (copy->wiped)
        wipe(copy->bytes, 0, (size_t)(copy->outside.block.end - copy->bytes));
    weir_account_close(copy->account);
}

static int charge_large(struct byte_chain *chain, size_t n, weir_account **out) {
    int saved = errno;
    *out =
        weir__account_open(&chain->pool->budget, &(weir_account_config){.parent = chain->account});
    int error = *out ? weir_account_charge(*out, n) : errno;
    errno = saved;
    if (error == ENOBUFS && *out && chain->account) {
        budget_enter(&chain->pool->budget);
        chain->account->refused_by = (*out)->refused_by;
        budget_leave(&chain->pool->budget);
    }
    return error;
}

int weir_chain_pullup_large(weir_chain *queue, size_t n, const void **out) {
    struct byte_chain *chain = chain_of(queue);
    int error = weir_chain_pullup(queue, n, out);
    if (error != EMSGSIZE)
        return error;
    if (n > PTRDIFF_MAX - sizeof(struct copy))
        return EOVERFLOW;
    weir_account *account;
    error = charge_large(chain, n, &account);
    struct copy *copy = error ? NULL : allocate_outside(sizeof *copy + n);
    if (!copy) {
        weir_account_close(account);
        return error ? error : ENOMEM;
    }
    copy->account = account;
    copy->wiped = chain->pool->flags & WEIR_WIPE;
    weir__chain_gather(chain, n, init_outside(&copy->outside, copy->bytes, n, release_copy, copy));
    *out = copy->bytes;
    weir__annotate_written(out, sizeof *out);
    return 0;
}

/* A stream that wraps round, and whose reads end in the middle of a message, could keep one block
 * for ever. Bytes that the user has seen must not move, and there is no room for a second block. So
 * while others wait, the last few new bytes go to a bridge, outside the budget. Once the chain has
 * been consumed as far as that, the block is free, and the chain waits its turn for the next. */

#define BRIDGE_BYTES 256

static bool is_bridge(struct block *block) {
    return block->extras & BLOCK_OUTSIDE &&
           container_of(block, struct outside, block)->release == release_copy &&
           !container_of(block, struct copy, outside.block)->account;
}

/* A chain gets one at a time, which bounds the memory that no limit counts. */
static bool may_have_bridge(struct byte_chain *chain) {
    if (chain->tail - chain->head >= CHAIN_SEARCHED)
        return true;
    for (const weir_buf *piece = chain_first(chain); piece <= chain_last(chain); piece++)
        if (is_bridge(block_of(piece)))
            return true;
    return false;
}

/* If memory is short, the bytes stay where they are. */
void weir__chain_step_out(struct byte_chain *chain, size_t n) {
    struct block *block = block_of(chain_last(chain));
    if (may_have_bridge(chain) || !weir__budget_is_wanted(block->cls->budget, block->account))
        return;
    n = min_size(n, BRIDGE_BYTES);
    struct copy *copy = chain_prepare(chain, 1, 0) ? NULL : allocate_outside(sizeof *copy + n);
    if (!copy)
        return;
    copy->account = NULL;
    copy->wiped = block->extras & BLOCK_WIPED;
    weir_buf bridge = init_outside(&copy->outside, copy->bytes, n, release_copy, copy);
    weir_buf *last = chain_last(chain);
    last->len -= n;
    chain->len -= n;
    memcpy(copy->bytes, last->data + last->len, n);
    bool emptied = !last->len;
    chain->tail -= emptied;
    chain_push(chain, &bridge);
    if (emptied)
        block_release(block);
}
