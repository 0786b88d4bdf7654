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
#include "../os/annotate.h"
#include "../os/os.h"

/* A large block's bytes lie behind its descriptor. */
struct large {
    struct outside outside;
    _Alignas(WEIR_MAX_ALIGN_) unsigned char bytes[];
};

static weir_buf init_large(struct large *large, weir_bufpool *pool, weir_account *account,
                           size_t size) {
    init_outside(&large->outside, large->bytes, size);
    large->outside.block.account = account;
    large->outside.block.extras |= BLOCK_LARGE;
    large->outside.pool = pool;
    return (weir_buf){large->bytes, size, &large->outside.block};
}

int weir__allocate_large(weir_bufpool *pool, weir_account *account, size_t size, weir_buf *out) {
    struct large *large = allocate_quietly(sizeof *large + size);
    if (!large) {
        weir__space_give_back(&pool->budget, account, size);
        return ENOMEM;
    }
    *out = init_large(large, pool, account, size);
    return 0;
}

int weir__acquire_unbudgeted(weir_bufpool *pool, weir_account *account, uint16_t mark, size_t size,
                             weir_buf *out) {
    struct large *large = allocate_quietly(sizeof *large + size);
    if (!large)
        return ENOMEM;
    if (!weir__space_add_unbudgeted(&pool->budget, account, mark, size)) {
        free_quietly(large);
        return ENOBUFS;
    }
    *out = init_large(large, pool, account, size);
    large->outside.block.extras |= BLOCK_UNBUDGETED;
    return 0;
}

int weir__acquire_large(weir_bufpool *pool, weir_account *account, size_t size, weir_buf *out) {
    if (size > PTRDIFF_MAX - sizeof(struct large))
        return EOVERFLOW;
    int error = weir__space_take(&pool->budget, account, size);
    return error ? error : weir__allocate_large(pool, account, size, out);
}

static void uncharge_large(weir_bufpool *pool, struct block *block) {
    static void *(*const volatile wipe)(void *, int, size_t) = memset; /* even before free() */
    size_t size = (size_t)(block->end - block->start);
    if (pool->flags & WEIR_WIPE)
        wipe(block->start, 0, size);
    if (block->extras & BLOCK_UNBUDGETED)
        weir__space_remove_unbudgeted(&pool->budget, block->account, size);
    else
        weir__space_give_back(&pool->budget, block->account, size);
}

/* Between weir__os_enter_hook() and weir__os_leave_hook(). */
static void run_release(void (*release)(void *), void *context) {
    weir__annotate_arguments();
    if (release)
        release(context);
}

void weir__outside_wrap_nothing(void (*release)(void *), void *context) {
    struct os_caller caller = weir__os_enter_hook();
    run_release(release, context);
    weir__os_leave_hook(caller);
}

void weir__outside_release(struct block *block) {
    weir__annotate_happens_before(block);
    /* Release: pairs with the acquire of the last holder, whose callback may free the bytes. */
    if (add_acq_rel(&block->refs.count, SIZE_MAX) != 2)
        return;
    weir__annotate_happens_after(block);
    struct outside *outside = container_of(block, struct outside, block);
    struct os_caller caller = weir__os_enter_hook();
    if (outside->pool)
        uncharge_large(outside->pool, block);
    else
        run_release(outside->release, outside->context);
    free(outside);
    weir__os_leave_hook(caller);
}
