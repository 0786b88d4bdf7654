/* Handing out the bytes of an arena's blocks, and taking them back. <weir/arena.h> has the hit.
 *
 * A mark is a record among the allocations, and the live ones form a stack. A position names its
 * record by address and serial number. It is valid exactly while that record is on the stack, so a
 * stale one is noticed even after the arena has grown past it again. Each block keeps space for one
 * record beyond `limit_`, so that marking cannot fail.
 *
 * Under ASan or Valgrind `gap_` is not 0. That many hidden bytes then follow everything in a block,
 * and `end_` stays at `next_`, so that each allocation comes here to be revealed. */
#include "blocks.h"

#include "../os/annotate.h"
#include "../os/os.h"
#include <errno.h>

#define LARGEST_ARENA_SIZE (SIZE_MAX / 8)
#define LARGEST_ARENA_ALIGNMENT ((size_t)1 << 30)

struct weir_arena_mark_ {
    struct weir_arena_mark_ *older;
    uint64_t serial;
    /* The arena's, when it was marked. */
    struct weir_arena_block_ *blocks;
    char *limit;
};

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
    int error = weir__arena_add_block(arena, header + excess(alignment, WEIR_HEAP_ALIGNMENT) +
                                                 taken + kept);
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
    weir__arena_free_blocks(arena, mark->blocks);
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
        weir__arena_report(arena, WEIR_MISUSE_NOT_IN_USE,
                           "an arena was rewound to a stale mark: it has been cleared or rewound "
                           "past that since, or the mark is another arena's");
    else
        weir__arena_report(arena, WEIR_MISUSE_FOREIGN,
                           "an arena was rewound to a position that is not one of its marks");
    return EINVAL;
}

void weir_arena_clear(weir_arena *arena) {
    arena->next_ = arena->end_ = arena->limit_ = NULL;
    arena->marks_ = NULL;
    weir__arena_free_blocks(arena, NULL);
}
