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

/* A large pullup's memory. It is charged to an account of its own, within the chain's, because a
 * charge on the chain's would end if that were closed first. */
struct large {
    struct outside outside;
    weir_account *account;
    bool wiped;
    _Alignas(WEIR_MAX_ALIGN_) unsigned char bytes[];
};

static void release_large(void *context) {
    static void *(*const volatile wipe)(void *, int, size_t) = memset; /* even before free() */
    struct large *large = context;
    if (large->wiped)
        wipe(large->bytes, 0, (size_t)(large->outside.block.end - large->bytes));
    weir_account_close(large->account);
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
    if (n > PTRDIFF_MAX - sizeof(struct large))
        return EOVERFLOW;
    weir_account *account;
    error = charge_large(chain, n, &account);
    struct large *large = error ? NULL : allocate_outside(sizeof *large + n);
    if (!large) {
        weir_account_close(account);
        return error ? error : ENOMEM;
    }
    large->account = account;
    large->wiped = chain->pool->flags & WEIR_WIPE;
    weir__chain_gather(chain, n,
                       init_outside(&large->outside, large->bytes, n, release_large, large));
    *out = large->bytes;
    weir__annotate_written(out, sizeof *out);
    return 0;
}
