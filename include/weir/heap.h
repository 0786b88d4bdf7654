/* weir: a heap, for memory of any size under one exact budget.
 *
 * A request is rounded up to a size class: to a multiple of 16 bytes up to 128, and then by a
 * quarter or less up to 128 KiB. A larger one is rounded up to pages, and is a large block.
 * That rounded size is what an allocation costs of the budget, and all of it may be used.
 * The heap's room is how many more bytes its budget allows.
 *
 * Any calls on one heap may overlap, and any thread may free what another allocated. A call that
 * allocates or frees may run `ready` callbacks. A cache hit in weir_alloc(), weir_free(),
 * weir_free_sized() and a weir_realloc() of NULL is inline wherever one in weir_acquire() is. */
#ifndef WEIR_HEAP_H
#define WEIR_HEAP_H

#include <weir/weir.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Every allocation is aligned to at least this. */
#define WEIR_HEAP_ALIGNMENT 16

/** Size classes that share one budget. */
typedef struct weir_heap weir_heap;

/** How a heap behaves. A field left zero means the default. */
typedef struct weir_heap_config {
    const char *name;    /* for reports; copied */
    size_t budget;       /* most bytes that all allocations may cost; 0: no limit */
    size_t resume_bytes; /* how much must be free before weir_heap_notify() calls back */
    unsigned flags;      /* WEIR_WIPE, WEIR_NO_MEMBARRIER; checks are always on */
    /* On every misuse, with a NULL `pool`. By default the first goes to stderr. */
    void (*on_misuse)(const weir_misuse *misuse, void *context);
    void *context;
    /* weir_maintain() gives back the blocks that were not needed in a whole interval this long. */
    int64_t max_idle_ns;
} weir_heap_config;

/** A heap's counters. */
typedef struct weir_heap_stats {
    const char *name;         /* valid until the heap is destroyed */
    uint64_t budget;          /* 0: no limit */
    uint64_t bytes_in_use;    /* allocations, and kept room; exact if no call is in progress */
    uint64_t bytes_built;     /* the cost of allocations and of free blocks */
    uint64_t bytes_committed; /* memory held, bookkeeping included */
    uint64_t waiters;         /* waiting now */
    uint64_t exhausted;       /* requests that found too little room; only rises */
    uint64_t misuses;         /* calls refused; only rises */
    uint64_t bytes_pinned;    /* the vacant parts of pages that a few blocks keep resident */
    uint64_t refused_pinned;  /* requests that got ENOMEM, to keep memory within twice the budget */
} weir_heap_stats;

/**
 * Says what is wrong with a heap's config.
 *
 * @return NULL if it is valid, or a static message that names the field and its limit.
 */
WEIR_API_ const char *weir_heap_config_error(const weir_heap_config *config);

/**
 * Creates a heap.
 *
 * Allocates a few pages. A class gets its own memory when it is first used.
 *
 * @return The heap, or NULL with errno set: EINVAL (weir_heap_config_error() says why) or ENOMEM.
 */
WEIR_API_ weir_heap *weir_heap_create(const weir_heap_config *config);

/**
 * Makes every waiter and every later allocation fail with ECANCELED.
 *
 * Allocations stay valid, and can still be shrunk and freed. Locks, and runs `ready` callbacks.
 */
WEIR_API_ void weir_heap_shutdown(weir_heap *heap);

/**
 * Destroys a heap, and frees everything in it.
 *
 * Every other call on it must have returned. Waiters get ECANCELED. Allocations that are left are
 * no misuse, and are not reported. NULL does nothing.
 *
 * Nothing may be freed to it afterwards. So if a library allocates from it, and frees at exit as
 * OpenSSL does, shut that library down first or do not destroy the heap.
 *
 * @return How many allocations were left.
 */
WEIR_API_ size_t weir_heap_destroy(weir_heap *heap);

/**
 * Changes the budget of a heap that is in use. 0 is no limit.
 *
 * Below what is in use, nothing more is allocated until enough has been freed, and those frees give
 * memory back to the system. Locks in short steps, and may drain, make system calls and run `ready`
 * callbacks.
 *
 * @return 0, or EINVAL if `budget` is below `resume_bytes`.
 */
WEIR_API_ int weir_heap_set_budget(weir_heap *heap, size_t budget);

/**
 * Gives free blocks back to the system, keeping at most `keep_bytes` of them, small ones first.
 *
 * The pages of freed large blocks count among them. A page goes back only if no allocation touches
 * it. Other threads may go on working. Locks in short steps, drains and makes system calls.
 *
 * @return The cost in bytes of the blocks that it gave up.
 */
WEIR_API_ size_t weir_heap_trim(weir_heap *heap, size_t keep_bytes);

/**
 * Reads a heap's counters.
 *
 * Locks briefly. Never drains.
 */
WEIR_API_ void weir_heap_get_stats(const weir_heap *heap, weir_heap_stats *stats);

/**
 * Asks to be told when the budget has room for an allocation of `size` bytes.
 *
 * Straight after this thread was refused, it waits for no more than that call needs. Give it the
 * new size of a weir_realloc(), or the size of an aligned block rounded up to its alignment.
 *
 * It checks and queues the waiter in one step, so no free is missed. The next allocation may still
 * fail, and the caller then asks again with the same waiter. Locks, and may drain and run `ready`
 * callbacks.
 *
 * `ready` runs once, as weir_waiter describes, with a NULL object: with 0 when the allocation fits,
 * at least `resume_bytes` are free, and it is this waiter's turn; or with ECANCELED, or EMSGSIZE if
 * the budget is lowered past it. A free tells about as many waiters as it has room for. So one that
 * is told and will not allocate should call weir_waiter_cancel(), which passes its turn on at once.
 *
 * @return 0 if there is room now; EINPROGRESS if `ready` will be called; EMSGSIZE if it costs more
 *         than the whole budget; ENOMEM if there is room, but pinned pages have just had such an
 *         allocation refused; EOVERFLOW; ECANCELED; EINVAL if `ready` is NULL; or EBUSY if the
 *         waiter is already waiting.
 */
WEIR_API_ int weir_heap_notify(weir_heap *heap, size_t size, weir_waiter *waiter);

/**
 * Allocates `size` bytes. A size of 0 counts as 1.
 *
 * The bytes are unspecified, or zero with WEIR_WIPE. May build blocks, or trim other classes to
 * make room, and so lock and make system calls; never waits for a free.
 *
 * @return The memory, or NULL with errno set: ENOBUFS if, at some instant of the call, what was
 *         allocated left too little of the budget, or the rest was kept for a waiter or offered
 *         to one;
 *         EMSGSIZE if it costs more than the whole budget; EOVERFLOW above SIZE_MAX / 4; ENOMEM; or
 *         ECANCELED.
 */
WEIR_API_ void *weir_alloc(weir_heap *heap, size_t size);

/**
 * Allocates `count` times `size` bytes, all zero.
 *
 * Blocks and allocates as weir_alloc().
 *
 * @return The memory, or NULL with errno set as by weir_alloc(). EOVERFLOW covers the product.
 */
WEIR_API_ void *weir_alloc_zeroed(weir_heap *heap, size_t count, size_t size);

/**
 * Allocates `size` bytes at a multiple of `alignment`.
 *
 * It costs the smallest class that is a multiple of the alignment; or whole pages, if the alignment
 * is above 4,096. Blocks and allocates as weir_alloc().
 *
 * @return The memory, or NULL with errno set: EINVAL unless `alignment` is a power of two, at most
 *         2^30; or an error of weir_alloc().
 */
WEIR_API_ void *weir_alloc_aligned(weir_heap *heap, size_t alignment, size_t size);

/**
 * Allocates `size` bytes, waiting for room in the budget if need be.
 *
 * Room goes to the oldest waiter that fits in it. Once 16 others have overtaken the oldest of all,
 * room is kept for it, and counts as in use. That lasts only while frees keep adding to it, so a
 * waiter that cannot fit does not stop the others.
 *
 * The clock is monotonic, and signals do not end the wait. It is a cancellation point. With a
 * timeout of 0 or less this is weir_alloc() without errno.
 *
 * @return 0, or with `*out` NULL: ETIMEDOUT, or an error of weir_alloc().
 */
WEIR_API_ int weir_alloc_timed(weir_heap *heap, size_t size, int64_t timeout_ns, void **out);

/**
 * Changes the size of an allocation, and moves it if need be.
 *
 * With a NULL `pointer` this is weir_alloc(). A size of 0 counts as 1, and frees nothing. Shrinking
 * never fails: with no room for a smaller block, the allocation stays where it is. A block above
 * 128 KiB needs room only for what it gains, and is resized in place if it can be. While a smaller
 * one moves, both places count against the budget. A block that has moved has only
 * WEIR_HEAP_ALIGNMENT. Blocks and allocates as weir_alloc().
 *
 * @return The memory; or, changing nothing, NULL with errno set to an error of weir_alloc() or of
 *         weir_free().
 */
WEIR_API_ void *weir_realloc(weir_heap *heap, void *pointer, size_t size);

/**
 * Frees an allocation. NULL does nothing.
 *
 * Up to 128 KiB it is lock-free, except after a shortage and while anyone waits. Above that it
 * locks. Any free may make a system call if the heap holds too much free memory. A second free
 * goes unnoticed if the memory is in use again, if its first 8 bytes were overwritten while it was
 * free, or if it overlaps a trim of that block.
 *
 * @return 0; or, changing nothing and telling `on_misuse`, EINVAL if `pointer` is not the start of
 *         one of this heap's blocks, or EALREADY if that block is free.
 */
WEIR_API_ int weir_free(weir_heap *heap, void *pointer);

/**
 * Frees an allocation whose size the caller knows.
 *
 * `size` is what was last asked for, or more, up to the usable size. Blocks as weir_free().
 *
 * @return As weir_free(); EINVAL also if the allocation is smaller than `size`.
 */
WEIR_API_ int weir_free_sized(weir_heap *heap, void *pointer, size_t size);

/**
 * Says how many bytes of an allocation may be used, which is also what it costs.
 *
 * Locks only for a pointer that is in no class. Reports no misuse. A freed block gives 0, unless
 * a new one starts at that address.
 *
 * @return The size, or 0 if `pointer` is not one of this heap's allocations.
 */
WEIR_API_ size_t weir_usable_size(weir_heap *heap, const void *pointer);

/**
 * Says what an allocation of `size` bytes would cost, which is also how many could be used.
 *
 * Only calculates, and does not ask whether the budget has room.
 *
 * @return At least `size`. A size that is too large for any heap comes back as it is.
 */
WEIR_API_ size_t weir_good_size(const weir_heap *heap, size_t size);

#ifdef __cplusplus
}
#endif

#include <weir/heap_inline.h>

#endif
