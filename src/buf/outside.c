/* Pieces whose memory is not a buffer pool's.
 *
 * Such a block counts one reference more than there are. It thus always looks shared, and no call
 * writes to it, but for a pullup that goes on in its own. Only chains refer to it, so its
 * descriptor can go with the last reference. */
#include "chain.h"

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
    struct outside *outside = allocate_quietly(sizeof *outside);
    if (!outside)
        return ENOMEM;
    weir_buf piece = init_outside(outside, bytes, n, release, context);
    chain_push(chain, &piece);
    return 0;
}
