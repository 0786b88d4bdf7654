/* Network buffers: size classes under one budget, reference-counted buffers, and byte queues.
 *
 * A block is memory of one size class. A buffer is one reference to some bytes of a block. A block
 * is in use, and counts in full against the budget, until its last buffer is released.
 *
 * Any calls on one buffer pool may overlap. A weir_buf or weir_chain has one user at a time, on any
 * thread; calls that take it as const may overlap with each other. Any call that acquires or
 * releases may run `ready` and `release` callbacks, which must leave alone the chains that it is
 * working on. */
#ifndef WEIR_BUF_H
#define WEIR_BUF_H

#include <stdarg.h>
#include <weir/weir.h>

#if defined(__MINGW32__) && !defined(__clang__) /* where __printf__ lacks %zu */
#define WEIR_PRINTF_(first) __attribute__((__format__(__gnu_printf__, 2, first)))
#elif defined(__GNUC__)
#define WEIR_PRINTF_(first) __attribute__((__format__(__printf__, 2, first)))
#else
#define WEIR_PRINTF_(first)
#endif

#ifdef __cplusplus
extern "C" {
#endif

/** The most size classes that one buffer pool can have. */
#define WEIR_MAX_CLASSES 32

/** Pools of blocks in several sizes, which share one budget. */
typedef struct weir_bufpool weir_bufpool;

/**
 * How a buffer pool behaves. A field left zero means the default.
 *
 * A block costs its class's size plus `headroom`, each rounded up to `alignment` if one is given.
 * The default classes are the powers of two from 256 bytes to 64 KiB, less those that are below the
 * alignment or above the budget.
 */
typedef struct weir_bufpool_config {
    const char *name;    /* for reports; copied */
    const size_t *sizes; /* the size classes, rising, each at most 1 GiB; copied */
    size_t size_count;
    size_t budget;       /* most bytes that blocks of all classes may cost; 0: no limit */
    size_t resume_bytes; /* how much must be free before weir_bufpool_notify() calls back */
    size_t headroom;     /* bytes before a new buffer's `data`, for weir_buf_grow_front() */
    size_t alignment;    /* of a new buffer's `data`; a power of two; never less than 64 */
    unsigned flags;      /* any of WEIR_WIPE, WEIR_HUGE_PAGES and WEIR_NO_MEMBARRIER */
    /* On every misuse, with a NULL `pool`. By default the first, and a leak, go to stderr. */
    void (*on_misuse)(const weir_misuse *misuse, void *context);
    void *context;
    /* weir_maintain() gives back the blocks that were not needed in a whole interval this long. */
    int64_t max_idle_ns;
} weir_bufpool_config;

/** A buffer pool's counters. */
typedef struct weir_bufpool_stats {
    const char *name;         /* valid until the buffer pool is destroyed */
    uint64_t budget;          /* 0: no limit */
    uint64_t bytes_in_use;    /* blocks in use, and kept room; exact if no call is in progress */
    uint64_t bytes_built;     /* the cost of blocks that exist; never above the budget */
    uint64_t bytes_committed; /* memory held, bookkeeping included */
    uint64_t waiters;         /* waiting now */
    uint64_t exhausted;       /* acquires that found the budget spent; only rises */
    uint64_t misuses;         /* releases refused; only rises */
    uint64_t accounts;        /* open, or closed and still charged; see <weir/account.h> */
    uint64_t bytes_reserved;  /* accounts' charges and unused guarantees; part of `bytes_in_use` */
    uint64_t bytes_pinned;    /* the vacant parts of pages that a few blocks keep resident */
    uint64_t refused_pinned;  /* requests that got ENOMEM, to keep memory within twice the budget */
} weir_bufpool_stats;

/**
 * One reference to `len` bytes of a block. A zeroed one refers to nothing.
 *
 * Its user may narrow it, by lowering `len` or advancing `data`. Copying the struct moves the
 * reference; weir_buf_slice() makes another. Bytes that two buffers share are for reading only.
 */
typedef struct weir_buf {
    unsigned char *data;
    size_t len;
    void *private_;
} weir_buf;

/**
 * A queue of bytes, held as a series of buffers called pieces.
 *
 * Copying the struct moves the chain. An empty chain holds no memory.
 */
typedef struct weir_chain {
    size_t len; /* bytes queued; read only */
    uintptr_t private_[20];
} weir_chain;

/**
 * Says what is wrong with a buffer pool's config.
 *
 * @return NULL if it is valid, or a static message that names the field and its limit.
 */
WEIR_API_ const char *weir_bufpool_config_error(const weir_bufpool_config *config);

/**
 * Creates a buffer pool.
 *
 * Allocates a few KiB. A class gets its own memory when it is first used.
 *
 * @return The buffer pool, or NULL with errno set: EINVAL (weir_bufpool_config_error() says why) or
 *         ENOMEM.
 */
WEIR_API_ weir_bufpool *weir_bufpool_create(const weir_bufpool_config *config);

/**
 * Makes every waiter and every later acquire fail with ECANCELED.
 *
 * Buffers in use stay valid, and releases still work. Locks, and runs `ready` callbacks.
 */
WEIR_API_ void weir_bufpool_shutdown(weir_bufpool *pool);

/**
 * Destroys a buffer pool and all of its blocks.
 *
 * Every other call on it, its buffers and its chains must have returned. Waiters get ECANCELED.
 * Blocks still in use are reported to `on_misuse`, and their buffers must not be used or released
 * afterwards. NULL does nothing.
 *
 * @return How many blocks were still in use.
 */
WEIR_API_ size_t weir_bufpool_destroy(weir_bufpool *pool);

/**
 * Changes the budget of a buffer pool that is in use. 0 is no limit. The classes stay as they are.
 *
 * Below what is in use, only guarantees are served until enough has been released, and those
 * releases give memory back to the system. Locks in short steps, and may drain, make system calls
 * and run `ready` callbacks.
 *
 * @return 0; or, changing nothing, EINVAL if `budget` is below `resume_bytes` or the cost of the
 *         largest class, or EBUSY if it is below the sum of the accounts' guarantees.
 */
WEIR_API_ int weir_bufpool_set_budget(weir_bufpool *pool, size_t budget);

/**
 * Gives free blocks back to the system, keeping at most `keep_bytes` of them, small ones first.
 *
 * Other threads may go on working. Locks in short steps, drains and makes system calls.
 *
 * @return The cost in bytes of the blocks that it gave up.
 */
WEIR_API_ size_t weir_bufpool_trim(weir_bufpool *pool, size_t keep_bytes);

/**
 * Reads a buffer pool's counters.
 *
 * Locks briefly. Never drains.
 */
WEIR_API_ void weir_bufpool_get_stats(const weir_bufpool *pool, weir_bufpool_stats *stats);

/**
 * Asks to be told when the budget has room for `size` bytes.
 *
 * That is one buffer, or above the largest class, the blocks of a weir_chain_add(). It checks and
 * queues the waiter in one step, so no release is missed. The next acquire may still fail, and the
 * caller then asks again with the same waiter. Locks, and may drain and run `ready` callbacks.
 *
 * `ready` runs once, as weir_waiter describes, with a NULL object: with 0 when the bytes fit, at
 * least `resume_bytes` are free or all that guarantees leave, and it is this waiter's turn; or with
 * ECANCELED, or EMSGSIZE if the budget is lowered past it. A release tells about as many waiters as
 * it has room for. So one that is told and will not acquire should call weir_waiter_cancel(), which
 * passes its turn on at once.
 *
 * @return 0 if there is room now; EINPROGRESS if `ready` will be called; EMSGSIZE above the whole
 *         budget; ENOMEM if there is room, but pinned pages have just had such a request refused;
 *         ECANCELED; EINVAL if `ready` is NULL; or EBUSY if the waiter is already waiting.
 */
WEIR_API_ int weir_bufpool_notify(weir_bufpool *pool, size_t size, weir_waiter *waiter);

/**
 * Takes a buffer of `size` bytes, in a block of the smallest class that holds it.
 *
 * Its bytes are what the block's last user left, or zero with WEIR_WIPE. May build a block, or trim
 * other classes to make room, and so lock and make system calls; never waits for a release.
 *
 * @return 0, or with `*out` zeroed: ENOBUFS if, at some instant of the call, the blocks in use left
 *         too little of the budget, or the rest was kept for a waiter or offered to one;
 *         EMSGSIZE above the largest class; ENOMEM; or ECANCELED.
 */
WEIR_API_ int weir_buf_acquire(weir_bufpool *pool, size_t size, weir_buf *out);

/**
 * Takes a buffer, waiting for room in the budget if need be.
 *
 * Room goes to the oldest waiter that fits in it, whatever `resume_bytes` is. Once 16 others have
 * overtaken the oldest of all, room is kept for it, and counts as in use. That lasts only while
 * releases keep adding to it, so a waiter that cannot fit does not stop the others.
 *
 * The clock is monotonic, and signals do not end the wait. It is a cancellation point. With a
 * timeout of 0 or less this is weir_buf_acquire().
 *
 * @return 0, or with `*out` zeroed: ETIMEDOUT, or an error of weir_buf_acquire().
 */
WEIR_API_ int weir_buf_acquire_timed(weir_bufpool *pool, size_t size, int64_t timeout_ns,
                                     weir_buf *out);

/**
 * Makes another reference to `len` of a buffer's bytes, from `offset` on, without copying.
 *
 * If `out` is `buf`, it narrows that buffer instead. Lock-free; needs no budget.
 *
 * @return 0; or, changing nothing, EINVAL if the range is not within the buffer, or the buffer is
 *         zeroed or reaches outside its block.
 */
WEIR_API_ int weir_buf_slice(const weir_buf *buf, size_t offset, size_t len, weir_buf *out);

/** Returns how far weir_buf_grow_front() can go: 0 while the block is shared. Lock-free. */
WEIR_API_ size_t weir_buf_headroom(const weir_buf *buf);

/** Returns how far weir_buf_grow_back() can go: 0 while the block is shared. Lock-free. */
WEIR_API_ size_t weir_buf_tailroom(const weir_buf *buf);

/**
 * Extends a buffer over the `n` bytes before `data`, for a header.
 *
 * Lock-free.
 *
 * @return 0; or, changing nothing, EBUSY if the block is shared, ENOSPC if it has too little room,
 *         or EINVAL if the buffer is zeroed or reaches outside its block.
 */
WEIR_API_ int weir_buf_grow_front(weir_buf *buf, size_t n);

/**
 * Extends a buffer over the `n` bytes after its end.
 *
 * Lock-free.
 *
 * @return 0, or an error of weir_buf_grow_front().
 */
WEIR_API_ int weir_buf_grow_back(weir_buf *buf, size_t n);

/**
 * Gives up a reference, from any thread, and zeroes the buffer.
 *
 * The last reference frees the block. That is lock-free, except after a shortage and while anyone
 * waits: it then locks, and may run waiters' `ready`. While a lowered budget is passed it also
 * makes system calls. NULL or a zeroed buffer does nothing.
 *
 * Releasing a copy of a buffer whose block is free changes nothing, and is reported to
 * `on_misuse`. If the block is in use again, or still, the mistake goes unnoticed.
 */
WEIR_API_ void weir_buf_release(weir_buf *buf);

/**
 * Makes an empty chain, which takes blocks from `pool` when it needs them.
 *
 * It may hold buffers of any buffer pool. With a NULL `pool`, or in a zeroed chain, calls that need
 * a new block fail with EINVAL. Never allocates.
 */
WEIR_API_ void weir_chain_init(weir_chain *chain, weir_bufpool *pool);

/** Releases all that a chain holds, as weir_buf_release() does. The chain stays usable. */
WEIR_API_ void weir_chain_clear(weir_chain *chain);

/**
 * Puts a buffer at the end of a chain, which takes over the reference, and zeroes `buf`.
 *
 * Never copies. An empty buffer is released. Needs no budget, but may allocate for the list of
 * pieces. A long list of slices is charged as by weir_chain_share(), but even past the limit of
 * the chain's account, whose next request is then refused.
 *
 * @return 0; or, changing nothing, ENOMEM, EINVAL if the buffer reaches outside its block, or
 *         EOVERFLOW if `len` would pass SIZE_MAX.
 */
WEIR_API_ int weir_chain_append(weir_chain *chain, weir_buf *buf);

/**
 * Copies `n` bytes to the end of a chain: all of them, or none.
 *
 * Fills the last piece's block if that is not shared, then acquires as weir_buf_acquire() does,
 * using smaller blocks if the budget has no room for a large one. Small additions get blocks that
 * grow with the chain, up to 8 KiB. A large addition that could never fit is refused at once.
 *
 * @return 0; or, changing nothing, ENOBUFS, ENOMEM, ECANCELED, EINVAL or EOVERFLOW.
 */
WEIR_API_ int weir_chain_add(weir_chain *chain, const void *bytes, size_t n);

/**
 * Copies `n` bytes to the front of a chain: all of them, or none.
 *
 * Fills the room before the first piece if its block is not shared, then acquires as
 * weir_chain_add() does. No byte that is already in the chain moves.
 *
 * @return 0, or an error of weir_chain_add().
 */
WEIR_API_ int weir_chain_prepend(weir_chain *chain, const void *bytes, size_t n);

/**
 * Adds formatted text to the end of a chain, without a terminating zero: all of it, or none.
 *
 * Text of 1 KiB or more is first put together in memory from malloc(3).
 *
 * @return 0; or, changing nothing, an error of weir_chain_add() or of vsnprintf(3).
 */
WEIR_API_ int weir_chain_printf(weir_chain *chain, const char *format, ...) WEIR_PRINTF_(3);

/**
 * Adds formatted text, as weir_chain_printf() does, from a list of arguments.
 *
 * @return As weir_chain_printf().
 */
WEIR_API_ int weir_chain_vprintf(weir_chain *chain, const char *format, va_list arguments)
    WEIR_PRINTF_(0);

/**
 * Gives room at the end of a chain in which to write at least `n` contiguous bytes.
 *
 * `room->len` is all that may be written, and never 0. It is the rest of the last piece's block if
 * that is enough, and otherwise a new block, acquired as by weir_buf_acquire(). If that is refused,
 * it may be an unused part of another of the chain's blocks.
 *
 * The room is a buffer of the caller's, so it stays valid whatever happens to the chain. Pass it to
 * weir_chain_commit(), or give it up with weir_buf_release().
 *
 * @return 0; or, with `*room` zeroed: EMSGSIZE above the largest class, or an error of
 *         weir_chain_add().
 */
WEIR_API_ int weir_chain_reserve(weir_chain *chain, size_t n, weir_buf *room);

/**
 * Puts the first `n` bytes of a buffer at the end of a chain, in few blocks, and zeroes the buffer.
 *
 * The buffer may be from weir_chain_reserve() or any other, and `n` may be 0. Unlike
 * weir_chain_append(), this copies bytes that fill a quarter of their block or less, if they then
 * take less memory. So a slow sender does not pin a block with each read. It works without budget.
 *
 * @return 0; or, changing nothing, EINVAL if `n` is above the buffer's `len`, or an error of
 *         weir_chain_append(). If the chain has not changed since weir_chain_reserve() gave the
 *         buffer, only EINVAL is possible.
 */
WEIR_API_ int weir_chain_commit(weir_chain *chain, weir_buf *room, size_t n);

/**
 * Puts `n` bytes of the caller's memory at the end of a chain, without copying.
 *
 * They must not change until `release(context)` is called, and weir never writes to them. That call
 * comes once, when no chain refers to them any more, on the thread that let go last; or at once if
 * `n` is 0. `release` may be NULL. The bytes count against no budget. Allocates.
 *
 * @return 0; or, changing nothing and without calling `release`: ENOMEM, EINVAL if `bytes` is NULL
 *         and `n` is not 0, or EOVERFLOW.
 */
WEIR_API_ int weir_chain_wrap(weir_chain *chain, const void *bytes, size_t n,
                              void (*release)(void *context), void *context);

/**
 * Appends `n` of one chain's bytes, from `offset` on, to another or itself, without copying.
 *
 * The bytes stay charged once, to whoever acquired their blocks. What `to` pays for is its list of
 * pieces, once it has more than four: 32 bytes each, and up to three times as much to grow into. It
 * acquires that as it does a block, unless it has no buffer pool. A closed account gives ENOBUFS.
 *
 * @return 0; or, changing nothing, EINVAL if the range is not within `from`, or an error of
 *         weir_chain_add().
 */
WEIR_API_ int weir_chain_share(weir_chain *to, const weir_chain *from, size_t offset, size_t n);

/**
 * Moves the first `n` bytes of one chain to the end of another.
 *
 * If `to` is not empty, it may copy a piece that fills less than a quarter of its block, so that a
 * few bytes do not keep a whole block in use. That may acquire as weir_chain_add() does, and voids
 * pointers to those bytes. It copies nothing else, and never wrapped memory. It succeeds without
 * budget too, and may allocate for the list of pieces.
 *
 * @return 0; or, changing nothing, EINVAL if `from` is `to` or has too few, ENOMEM or EOVERFLOW.
 */
WEIR_API_ int weir_chain_move(weir_chain *to, weir_chain *from, size_t n);

/**
 * Copies out up to `n` bytes, from `offset` on, and leaves them in the chain.
 *
 * Finds `offset` by binary search, as weir_chain_share() does. Never locks or allocates.
 *
 * @return How many: fewer than `n` only if the chain ends first.
 */
WEIR_API_ size_t weir_chain_peek(const weir_chain *chain, size_t offset, void *to, size_t n);

/**
 * Looks for `n` bytes in a chain, from `offset` on, even where they span pieces.
 *
 * To go on when more has arrived, start `n - 1` bytes before the old end. At worst it compares `n`
 * bytes at each offset. Never locks or allocates.
 *
 * @return The offset from the chain's front of the first match, or SIZE_MAX if there is none.
 */
WEIR_API_ size_t weir_chain_find(const weir_chain *chain, size_t offset, const void *bytes,
                                 size_t n);

/**
 * Takes a line from the front of a chain, and copies it to `line`, which has `size` bytes.
 *
 * A line ends with LF or CRLF; any other CR, or zero byte, is part of it. The ending is consumed
 * but not copied, and a zero byte follows the copy. The chain remembers how far it has looked, so a
 * line that trickles in is scanned once. Needs no budget; releases as weir_chain_consume() does.
 *
 * @return 0, with the line's length in `*len` unless that is NULL. Otherwise it takes nothing:
 *         EAGAIN if the line has not ended yet; EMSGSIZE as soon as it is sure to be longer than
 *         `size - 1`; or EINVAL if `size` is 0.
 */
WEIR_API_ int weir_chain_read_line(weir_chain *chain, char *line, size_t size, size_t *len);

/**
 * Makes the first `n` bytes contiguous, and points `*out` at them.
 *
 * If they span pieces it copies, and may acquire as weir_buf_acquire() does; earlier pointers to
 * those bytes are then void. `*out` is valid until they are consumed, moved or pulled up again.
 *
 * @return 0; or, changing nothing, EINVAL if the chain has too few, or an error of
 *         weir_buf_acquire().
 */
WEIR_API_ int weir_chain_pullup(weir_chain *chain, size_t n, const void **out);

/**
 * Makes the first `n` bytes contiguous, as weir_chain_pullup() does, even above the largest class.
 *
 * It then copies them to memory from malloc(3). Those `n` bytes count against the budget, and the
 * chain's account, until the last of them is released. So does the original while they are copied.
 * If they are pulled up again with more, it takes up to twice as much, and later calls fill that.
 * So a message that is pulled up each time it grows is copied only a few times in all.
 *
 * @return 0; or, changing nothing, an error of weir_chain_pullup() other than EMSGSIZE, or
 *         EOVERFLOW.
 */
WEIR_API_ int weir_chain_pullup_large(weir_chain *chain, size_t n, const void **out);

/** Drops the first `n` bytes, or all if there are fewer. Releases as weir_buf_release() does. */
WEIR_API_ void weir_chain_consume(weir_chain *chain, size_t n);

#ifdef __cplusplus
}
#endif

#endif
