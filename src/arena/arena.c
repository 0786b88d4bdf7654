/* An arena is a list of blocks, from a heap or through an account, whose bytes it hands out in
 * order. <weir/arena.h> has the hit.
 *
 * A mark is a record among the allocations, and the live ones form a stack. A position names its
 * record by address and serial number. It is valid exactly while that record is on the stack, so a
 * stale one is noticed even after the arena has grown past it again. Each block keeps space for one
 * record beyond `limit_`, so that marking cannot fail.
 *
 * Under ASan or Valgrind `gap_` is not 0. That many hidden bytes then follow everything in a block,
 * and `end_` stays at `next_`, so that each allocation comes here to be revealed. */
#include <weir/arena.h>

#include "../budget/account.h"
#include "../budget/note.h"
#include "../buf/buffer.h"
#include "../buf/outside.h"
#include "../heap/layout.h"
#include "../os/annotate.h"
#include "../os/os.h"
#include <errno.h>

#define LARGEST_ARENA_SIZE (SIZE_MAX / 8)
#define LARGEST_ARENA_ALIGNMENT ((size_t)1 << 30)

enum {
    FIRST_ARENA_BLOCK = 4096,
    /* Blocks double up to this. It bounds what an arena holds unused, and caches still serve it. */
    LARGEST_ARENA_BLOCK = 64 << 10,
    /* A larger request gets a block of its own size, or it could leave half of each one unused. */
    LARGEST_SHARING = LARGEST_ARENA_BLOCK / 4,
    /* The manual has a notify add this to the size and the alignment, for the arena's own bytes. */
    NOTIFY_MARGIN = 128,
};

/* The start of each block. */
struct weir_arena_block_ {
    struct weir_arena_block_ *older;
    weir_buf buf; /* all of the block; from a heap, it has only `data` and `len` */
};

struct weir_arena_mark_ {
    struct weir_arena_mark_ *older;
    uint64_t serial;
    /* The arena's, when it was marked. */
    struct weir_arena_block_ *blocks;
    char *limit;
};

/* Taking blocks, and giving them back. */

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

/* Puts a block of at least `need` bytes first in the list. If room is short it tries smaller ones.
 * Returns as weir_arena_alloc(), and leaves errno alone. */
static NOINLINE int add_arena_block(weir_arena *arena, size_t need) {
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

/* Frees those that are newer than `kept`, which may be NULL. */
static void free_arena_blocks(weir_arena *arena, const struct weir_arena_block_ *kept) {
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

/* Handing out their bytes. */

/* What something of `size` bytes takes of a block. */
static size_t footprint_in(const weir_arena *arena, size_t size) {
    return round_up(size, WEIR_HEAP_ALIGNMENT) + arena->gap_;
}

static size_t mark_footprint(const weir_arena *arena) {
    return footprint_in(arena, sizeof(struct weir_arena_mark_));
}

/* `next` is beyond `limit` if a mark has taken the space that was kept for it. */
static size_t space_between(const char *next, const char *limit) {
    return excess((uintptr_t)limit, (uintptr_t)next);
}

static size_t padding_for(const char *at, size_t alignment) {
    return round_up((uintptr_t)at, alignment) - (uintptr_t)at;
}

static void continue_at(weir_arena *arena, char *next, char *limit) {
    arena->next_ = next;
    arena->limit_ = limit;
    arena->end_ = arena->gap_ || !space_between(next, limit) ? next : limit;
}

static void *revealed(const weir_arena *arena, void *start, size_t size) {
    if (arena->gap_)
        weir__annotate_reveal(start, size);
    return start;
}

static void *refuse_arena_alloc(int error) {
    weir__os_set_errno(error);
    return NULL;
}

static void init_arena(weir_arena *arena, weir_heap *heap, weir_account *account) {
    *arena = (weir_arena){
        .heap_ = heap,
        .account_ = account,
        .identity_ = (uintptr_t)arena,
        .gap_ = weir__annotate_checks_memory() ? WEIR_HEAP_ALIGNMENT : 0,
    };
    weir__annotate_written(arena, sizeof *arena);
}

void weir_arena_init(weir_arena *arena, weir_heap *heap) {
    init_arena(arena, heap, NULL);
}

void weir_arena_init_account(weir_arena *arena, weir_account *account) {
    init_arena(arena, NULL, account);
}

static void *alloc_in_new_block(weir_arena *arena, size_t alignment, size_t size) {
    size_t header = footprint_in(arena, sizeof *arena->blocks_);
    size_t taken = footprint_in(arena, size), kept = mark_footprint(arena);
    int error =
        add_arena_block(arena, header + excess(alignment, WEIR_HEAP_ALIGNMENT) + taken + kept);
    if (error == ENOBUFS) /* the smallest block that would do was the last to be refused */
        note_notify_sizes(0, size + alignment + NOTIFY_MARGIN);
    if (error)
        return refuse_arena_alloc(error);
    char *block = (char *)arena->blocks_;
    size_t length = arena->blocks_->buf.len;
    if (arena->gap_)
        weir__annotate_hide(arena->blocks_ + 1, length - sizeof *arena->blocks_);
    char *start = block + header + padding_for(block + header, alignment);
    char *limit = block + (length - length % WEIR_HEAP_ALIGNMENT - kept);
    /* A large allocation does not waste the rest of the block before it. A tie goes to the new
     * block, since the old one may have no space left for a mark. */
    if (space_between(start + taken, limit) >= space_between(arena->next_, arena->limit_))
        continue_at(arena, start + taken, limit);
    return revealed(arena, start, size);
}

void *weir_arena_alloc_aligned(weir_arena *arena, size_t alignment, size_t size) {
    if (!alignment || alignment & (alignment - 1) || alignment > LARGEST_ARENA_ALIGNMENT)
        return refuse_arena_alloc(EINVAL);
    if (size > LARGEST_ARENA_SIZE)
        return refuse_arena_alloc(EOVERFLOW);
    size = max_size(size, 1);
    size_t padding = padding_for(arena->next_, alignment), taken = footprint_in(arena, size);
    if (padding + taken > space_between(arena->next_, arena->limit_))
        return alloc_in_new_block(arena, alignment, size);
    char *start = arena->next_ + padding;
    continue_at(arena, start + taken, arena->limit_);
    return revealed(arena, start, size);
}

void *weir_arena_alloc(weir_arena *arena, size_t size) {
    return weir_arena_alloc_aligned(arena, WEIR_HEAP_ALIGNMENT, size);
}

/* Marking and rewinding. */

weir_arena_position weir_arena_mark(weir_arena *arena) {
    if (!arena->blocks_)
        return (weir_arena_position){arena->identity_, 0};
    struct weir_arena_mark_ *mark = arena->marks_;
    /* With nothing allocated since, the last record serves again. So a loop that marks and rewinds
     * takes no more space, and one record is all that a full block must hold. */
    if (!mark || mark->blocks != arena->blocks_ ||
        (char *)mark + mark_footprint(arena) != arena->next_) {
        mark = revealed(arena, arena->next_, sizeof *mark);
        *mark = (struct weir_arena_mark_){arena->marks_, ++arena->serial_, arena->blocks_,
                                          arena->limit_};
        arena->marks_ = mark;
        continue_at(arena, arena->next_ + mark_footprint(arena), arena->limit_);
    }
    return (weir_arena_position){(uintptr_t)mark, mark->serial};
}

static void rewind_to_mark(weir_arena *arena, struct weir_arena_mark_ *mark) {
    char *next = (char *)mark + mark_footprint(arena);
    char *used = arena->limit_ == mark->limit ? arena->next_ : mark->limit + mark_footprint(arena);
    size_t freed = (size_t)(used - next);
    if (arena->wipes_)
        memset(revealed(arena, next, freed), 0, freed);
    if (arena->gap_)
        weir__annotate_hide(next, freed);
    arena->marks_ = mark;
    continue_at(arena, next, mark->limit);
    free_arena_blocks(arena, mark->blocks);
}

static COLD void report_arena(const weir_arena *arena, weir_misuse_kind kind, const char *what) {
    struct budget *budget = arena->heap_      ? &arena->heap_->budget
                            : arena->account_ ? arena->account_->budget
                                              : NULL;
    weir__budget_report(budget, (weir_misuse){.kind = kind, .pointer = arena, .count = 1}, what);
}

int weir_arena_rewind(weir_arena *arena, weir_arena_position position) {
    if (!position.serial_ && position.place_ == arena->identity_) {
        weir_arena_clear(arena);
        return 0;
    }
    struct weir_arena_mark_ *mark = arena->marks_;
    while (mark && mark->serial > position.serial_)
        mark = mark->older;
    if (mark && mark->serial == position.serial_ && (uintptr_t)mark == position.place_) {
        rewind_to_mark(arena, mark);
        return 0;
    }
    if (position.serial_ && position.serial_ <= arena->serial_)
        report_arena(arena, WEIR_MISUSE_NOT_IN_USE,
                     "an arena was rewound to a stale mark: it has been cleared or rewound "
                     "past that since, or the mark is another arena's");
    else
        report_arena(arena, WEIR_MISUSE_FOREIGN,
                     "an arena was rewound to a position that is not one of its marks");
    return EINVAL;
}

void weir_arena_clear(weir_arena *arena) {
    arena->next_ = arena->end_ = arena->limit_ = NULL;
    arena->marks_ = NULL;
    free_arena_blocks(arena, NULL);
}
