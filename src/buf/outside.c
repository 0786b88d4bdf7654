/* Blocks whose memory is in no class. There are two kinds, with one descriptor:
 *
 *   - Wrapped memory is the user's, and counts against no budget.
 *   - A large block comes from malloc(), for a size that no class suits: a long pullup, a long list
 *     of pieces or an arena's request. It is charged for just its size.
 *
 * Such a block counts one reference more than there are. So it always looks shared, and no call
 * writes to it, but for a pullup that goes on in its own large block. The user never gets a
 * weir_buf of one, and so cannot release it twice: its descriptor is freed with the last reference.
 */
#include "outside.h"

#include "../budget/space.h"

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

int weir__allocate_large(weir_bufpool *pool, weir_account *account, size_t size, weir_buf *out) {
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
    return error ? error : weir__allocate_large(pool, account, size, out);
}
