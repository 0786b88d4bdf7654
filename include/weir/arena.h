/* Arenas: scratch memory that is all freed together, as for a request or a frame.
 *
 * An arena takes blocks from a heap or through an account, so it is under that budget or limit, and
 * hands their bytes out in order. It has one user at a time, on any thread. A call that takes or
 * frees a block may run `ready` callbacks, which must leave the arena alone. */
#ifndef WEIR_ARENA_H
#define WEIR_ARENA_H

#include <weir/account.h>
#include <weir/heap.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * Memory that is allocated piece by piece, and freed all at once.
 *
 * An empty arena holds no memory, and needs no destroying. Copying the struct moves the arena.
 */
typedef struct weir_arena {
    char *next_, *end_; /* what the inline code may hand out; both are aligned */
    char *limit_;       /* of the block that `next_` is in */
    struct weir_arena_block_ *blocks_;
    struct weir_arena_mark_ *marks_;
    weir_heap *heap_;
    weir_account *account_;
    uintptr_t identity_;
    uint64_t serial_; /* of the latest mark */
    uint32_t gap_;
    bool wipes_;
} weir_arena;

/** A point in an arena's life, from weir_arena_mark(). It may be copied, and needs no freeing. */
typedef struct weir_arena_position {
    uintptr_t place_;
    uint64_t serial_;
} weir_arena_position;

/**
 * Makes an empty arena, which takes blocks from a heap when it needs them.
 *
 * Destroying the heap frees them too, and the arena must not be used afterwards. With a NULL
 * `heap`, or in a zeroed arena, every allocation fails with EINVAL. Never allocates.
 */
WEIR_API_ void weir_arena_init(weir_arena *arena, weir_heap *heap);

/**
 * Makes an empty arena, which takes blocks through an account when it needs them.
 *
 * They come from the account's buffer pool. A block above the largest class comes from malloc(3),
 * and counts against the same limits and budget. Once the account is closed, the arena's memory
 * stays valid and can be freed, but it must allocate no more. Never allocates.
 */
WEIR_API_ void weir_arena_init_account(weir_arena *arena, weir_account *account);

/**
 * Allocates `size` bytes, aligned to WEIR_HEAP_ALIGNMENT. A size of 0 counts as 1.
 *
 * The bytes are unspecified, or zero if the heap or buffer pool has WEIR_WIPE. It is inline while
 * the arena's block has space. Otherwise it takes another, as weir_alloc() or
 * weir_account_acquire() does, and makes do with a small one if room is short. Never waits.
 *
 * @return The memory; or, changing nothing, NULL with errno set: ENOBUFS if the budget or a limit
 *         has no room for a block that holds it; EOVERFLOW above SIZE_MAX / 8; ENOMEM; ECANCELED;
 *         or EINVAL if the arena has no heap or open account.
 */
WEIR_API_ void *weir_arena_alloc(weir_arena *arena, size_t size);

/**
 * Allocates `size` bytes at a multiple of `alignment`.
 *
 * That may cost up to `alignment` bytes more. Blocks and allocates as weir_arena_alloc().
 *
 * @return The memory, or NULL with errno set: EINVAL unless `alignment` is a power of two, at most
 *         2^30; or an error of weir_arena_alloc().
 */
WEIR_API_ void *weir_arena_alloc_aligned(weir_arena *arena, size_t alignment, size_t size);

/**
 * Returns the arena's position, for weir_arena_rewind().
 *
 * The position is valid until something that was allocated before it is freed. Never fails, and
 * never takes a block: it uses a few bytes that each block keeps for the purpose.
 */
WEIR_API_ weir_arena_position weir_arena_mark(weir_arena *arena);

/**
 * Frees all that was allocated after a position, and gives back the blocks that were taken since.
 *
 * The position stays valid, and later ones become stale. Blocks as weir_free() or
 * weir_buf_release().
 *
 * @return 0; or, changing nothing and telling the `on_misuse` of the heap or buffer pool, EINVAL if
 *         the position is stale or is another arena's.
 */
WEIR_API_ int weir_arena_rewind(weir_arena *arena, weir_arena_position position);

/**
 * Frees everything in an arena, and gives back all of its blocks. It can be used again.
 *
 * Blocks as weir_free() or weir_buf_release().
 */
WEIR_API_ void weir_arena_clear(weir_arena *arena);

#if defined(WEIR_PUBLIC_INLINE_) && !defined(WEIR_NO_INLINE)
WEIR_PUBLIC_INLINE_ void *weir_arena_alloc(weir_arena *arena, size_t size) {
    char *start = arena->next_;
    size_t last; /* a size of 0 wraps, and so goes to the library */
    WEIR_SUBTRACT_(size, 1U, &last);
    if (!WEIR_LIKELY_(last < WEIR_CAST_(uintptr_t, arena->end_) - WEIR_CAST_(uintptr_t, start)))
        return weir_arena_alloc_aligned(arena, WEIR_HEAP_ALIGNMENT, size);
    if (!start) /* so that the caller's check for NULL costs nothing here */
        WEIR_UNREACHABLE_();
    arena->next_ = start + (last | (WEIR_HEAP_ALIGNMENT - 1)) + 1;
    return start;
}
#endif

#ifdef __cplusplus
}
#endif

#endif
