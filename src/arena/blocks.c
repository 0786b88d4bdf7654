/* An arena's blocks: how large each is, where it comes from, and giving it back. */
#include "blocks.h"

#include "../budget/account.h"
#include "../buf/bufpool.h"
#include "../heap/layout.h"
#include "../os/annotate.h"
#include <errno.h>
#include <stdlib.h>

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

static int take_from_heap(weir_heap *heap, size_t size, weir_buf *out) {
    void *start;
    int error = weir_alloc_timed(heap, size, 0, &start);
    *out = (weir_buf){start, size, NULL};
    return error;
}

/* What lies before a block that is above the largest class. That is charged to an account of its
 * own, within the arena's, because a charge on the arena's would end if that were closed first. */
struct charge {
    weir_account *account;
    void *memory; /* from malloc(), which may align to only 8 bytes */
};

static NOINLINE int take_from_malloc(weir_account *parent, size_t size, weir_buf *out) {
    int saved = errno;
    bool wipes = weir_account_pool(parent)->flags & WEIR_WIPE;
    weir_account *own =
        weir__account_open(parent->budget, &(weir_account_config){.parent = parent});
    int error = own ? weir_account_charge(own, size) : errno;
    if (error == ENOBUFS && own) {
        budget_enter(parent->budget);
        parent->refused_by = own->refused_by;
        budget_leave(parent->budget);
    }
    size_t total = sizeof(struct charge) + WEIR_HEAP_ALIGNMENT + size;
    void *memory = error ? NULL : wipes ? calloc(1, total) : malloc(total);
    if (memory) {
        unsigned char *start = (unsigned char *)round_up((uintptr_t)memory + sizeof(struct charge),
                                                         WEIR_HEAP_ALIGNMENT);
        ((struct charge *)(void *)start)[-1] = (struct charge){own, memory};
        *out = (weir_buf){start, size, NULL};
    } else {
        weir_account_close(own);
    }
    errno = saved;
    return memory ? 0 : error ? error : ENOMEM;
}

static NOINLINE void give_to_malloc(weir_buf buf, bool wipes) {
    static void *(*const volatile wipe)(void *, int, size_t) = memset; /* even before free() */
    struct charge charge = ((struct charge *)(void *)buf.data)[-1];
    if (wipes)
        wipe(buf.data, 0, buf.len);
    free(charge.memory);
    weir_account_close(charge.account);
}

static int take_from_account(weir_account *account, size_t size, size_t need, weir_buf *out) {
    if (!account || account_check(account))
        return EINVAL;
    weir_bufpool *pool = weir_account_pool(account);
    if (need > pool->largest->size)
        return take_from_malloc(account, need, out);
    int error = weir_account_acquire(account, min_size(size, pool->largest->size), out);
    if (!error)
        out->len += weir_buf_tailroom(out);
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
    arena->wipes_ = WEIR_WIPE & (arena->heap_ ? arena->heap_->flags
                                              : weir_account_pool(arena->account_)->flags);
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
        else if (buf.private_)
            weir_buf_release(&buf);
        else
            give_to_malloc(buf, arena->wipes_);
    }
}

void weir__arena_report(const weir_arena *arena, weir_misuse_kind kind, const char *what) {
    struct budget *budget = arena->heap_      ? &arena->heap_->budget
                            : arena->account_ ? arena->account_->budget
                                              : NULL;
    weir__budget_report(budget, (weir_misuse){.kind = kind, .pointer = arena, .count = 1}, what);
}
