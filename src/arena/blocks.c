/* An arena's blocks: how large each is, where it comes from, and giving it back. */
#include "blocks.h"

#include "../budget/account.h"
#include "../buf/buffer.h"
#include "../buf/outside.h"
#include "../heap/layout.h"
#include "../os/annotate.h"

enum {
    FIRST_ARENA_BLOCK = 4096,
    /* Blocks double up to this. It bounds what an arena holds unused, and caches still serve it. */
    LARGEST_ARENA_BLOCK = 64 << 10,
    /* A larger request gets a block of its own size, or it could leave half of each one unused. */
    LARGEST_SHARING = LARGEST_ARENA_BLOCK / 4,
};

/* It follows from the newest block alone, so a rewind takes the growth back too. */
static size_t wanted_block_size(const weir_arena *arena, size_t need) {
    if (need > LARGEST_SHARING)
        return need;
    /* It starts within a guarantee, so that a small request asks nothing of the budget. */
    size_t guaranteed = arena->account_ ? arena->account_->guaranteed : 0;
    size_t size = FIRST_ARENA_BLOCK;
    while (guaranteed && size > guaranteed)
        size /= 2;
    size_t newest = arena->blocks_ ? arena->blocks_->buf.len : 0;
    while (size < LARGEST_ARENA_BLOCK && (size < need || size <= newest))
        size *= 2;
    return size;
}

static weir_bufpool *pool_behind(const weir_account *account) {
    return container_of(account->budget, weir_bufpool, budget);
}

static int take_from_heap(weir_heap *heap, size_t size, weir_buf *out) {
    void *start;
    int error = weir_alloc_timed(heap, size, 0, &start);
    *out = (weir_buf){start, size, NULL};
    return error;
}

static int take_large(weir_bufpool *pool, weir_account *account, size_t size, weir_buf *out) {
    size_t slack = excess(WEIR_HEAP_ALIGNMENT, WEIR_MAX_ALIGN_); /* where malloc() aligns to less */
    int error = weir__acquire_large(pool, account, size + slack, out);
    if (error)
        return error;
    out->data += round_up((uintptr_t)out->data, WEIR_HEAP_ALIGNMENT) - (uintptr_t)out->data;
    out->len = size;
    if (pool->flags & WEIR_WIPE)
        memset(out->data, 0, size);
    return 0;
}

static int take_from_account(weir_account *account, size_t size, size_t need, weir_buf *out) {
    if (!account || account_check(account))
        return EINVAL;
    weir_bufpool *pool = pool_behind(account);
    if (need > pool->largest->size)
        return take_large(pool, account, need, out);
    int error = weir_account_acquire(account, min_size(size, pool->largest->size), out);
    if (!error)
        out->len = (size_t)(block_of(out)->end - out->data);
    return error;
}

int weir__arena_add_block(weir_arena *arena, size_t need) {
    weir_buf buf;
    for (size_t size = wanted_block_size(arena, need);; size = max_size(size / 4, need)) {
        int error = arena->heap_ ? take_from_heap(arena->heap_, size, &buf)
                                 : take_from_account(arena->account_, size, need, &buf);
        if (likely(!error))
            break;
        if (error == EMSGSIZE) /* more than the whole budget */
            error = ENOBUFS;
        if (size == need || (error != ENOBUFS && error != ENOMEM))
            return error;
    }
    struct weir_arena_block_ *block = (void *)buf.data;
    *block = (struct weir_arena_block_){arena->blocks_, buf};
    arena->blocks_ = block;
    /* Now, since the account may be closed by the time that this matters. */
    arena->wipes_ =
        WEIR_WIPE & (arena->heap_ ? arena->heap_->flags : pool_behind(arena->account_)->flags);
    return 0;
}

void weir__arena_free_blocks(weir_arena *arena, const struct weir_arena_block_ *kept) {
    while (arena->blocks_ != kept) {
        weir_buf buf = arena->blocks_->buf;
        arena->blocks_ = arena->blocks_->older;
        if (arena->gap_) /* its owner may wipe it, and then hides it again */
            weir__annotate_reveal(buf.data, buf.len);
        if (arena->heap_)
            weir_free(arena->heap_, buf.data);
        else
            weir_buf_release(&buf);
    }
}

void weir__arena_report(const weir_arena *arena, weir_misuse_kind kind, const char *what) {
    struct budget *budget = arena->heap_      ? &arena->heap_->budget
                            : arena->account_ ? arena->account_->budget
                                              : NULL;
    weir__budget_report(budget, (weir_misuse){.kind = kind, .pointer = arena, .count = 1}, what);
}
