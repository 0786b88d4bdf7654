/* Accounts: shares of a buffer pool's budget, cheap enough to have one for each connection.
 *
 * A block is charged to the account that acquired it, and to that account's parents, until its last
 * buffer is released: on any thread, in any chain, and even after the account is closed.
 *
 * Any calls on one account may overlap, but for weir_account_close(). An account and all those
 * within it share one lock, which every acquire and last release takes for a few instructions.
 * Any call that takes room or gives it back may run `ready` callbacks. */
#ifndef WEIR_ACCOUNT_H
#define WEIR_ACCOUNT_H

#include <weir/buf.h>

#ifdef __cplusplus
extern "C" {
#endif

/** A share of one buffer pool's budget. */
typedef struct weir_account weir_account;

/**
 * How an account behaves. A field left zero means the default.
 *
 * To its parent, or else to the budget, an account costs what it uses or what it is guaranteed,
 * whichever is more. So it draws on its own guarantee first, then on its parent's, and so on.
 */
typedef struct weir_account_config {
    const char *name;     /* copied; only accounts that have one are listed in the metrics */
    weir_account *parent; /* an open account of the same buffer pool; at most 8 deep */
    size_t limit;         /* most bytes that it may use; 0: no limit of its own */
    size_t guaranteed;    /* bytes that no other can take; at most `limit` */
    void *context;        /* for weir_account_context(); a visitor may see it at once */
    size_t resume_bytes;  /* its waiters hear once so much of `limit` is free; at most `limit` */
} weir_account_config;

/** An account's counters. */
typedef struct weir_account_stats {
    const char *name;       /* NULL if it has none; valid until it is closed */
    uint64_t limit;         /* 0: none */
    uint64_t guaranteed;    /* as in its config */
    uint64_t bytes_in_use;  /* its blocks, its charges, and what the accounts within it cost */
    uint64_t bytes_charged; /* of that, by weir_account_charge() */
    uint64_t waiters;       /* waiting now, on this account or on those within it */
    uint64_t exhausted;     /* requests, its own or from within it, that its limit refused */
    uint64_t peak_bytes;    /* the most that `bytes_in_use` has been */
} weir_account_stats;

/**
 * Opens an account.
 *
 * A guarantee is set aside at once. Locks, may allocate, and with a guarantee may drain.
 *
 * @return The account, or NULL with errno set: ENOBUFS if the guarantee does not fit in what is
 *         left of the budget, or of a parent's limit; EINVAL if it or `resume_bytes` is above
 * `limit`, or `parent` is unfit; ENOMEM; or ECANCELED.
 */
WEIR_API_ weir_account *weir_account_open(weir_bufpool *pool, const weir_account_config *config);

/**
 * Closes an account, and gives up its guarantee and its charges.
 *
 * Its buffers stay valid, and the accounts within it stay open and under its limit. Its waiters get
 * ECANCELED. Every other call on it, or cancel of its waiters, must have returned, and no chain may
 * take blocks from it afterwards. weir_bufpool_destroy() frees any that are left open. Locks, runs
 * `ready` callbacks, and waits while weir_each_account() shows it on another thread. NULL does
 * nothing.
 *
 * A later call that would change the account, or a second close, goes to `on_misuse` and fails with
 * EINVAL. That goes unnoticed once a new account has the same address.
 */
WEIR_API_ void weir_account_close(weir_account *account);

/**
 * Takes a buffer as weir_buf_acquire() does, and charges its block to an account.
 *
 * Within a guarantee it never fails for want of budget, even while room is kept for a waiter.
 *
 * @return 0, or an error of weir_buf_acquire(). ENOBUFS also means that the block would pass the
 *         limit of the account or of a parent, or take room that one keeps for a waiter:
 *         weir_account_refused_by() says which.
 */
WEIR_API_ int weir_account_acquire(weir_account *account, size_t size, weir_buf *out);

/**
 * Makes an empty chain, which takes blocks through an account when it needs them.
 *
 * Every call on the chain that acquires then does so as weir_account_acquire(). A buffer that is
 * appended, moved or shared to it stays charged as it was. With a NULL `account`, it is as a zeroed
 * chain. Never allocates.
 */
WEIR_API_ void weir_chain_init_account(weir_chain *chain, weir_account *account);

/**
 * Charges a buffer's block to an account, in place of the one that paid for it so far, if any.
 *
 * This is for a block that was filled before its owner was known, as in an io_uring buffer ring.
 * Locks, and may drain and run `ready` callbacks.
 *
 * @return 0; or, changing nothing, ENOBUFS if that would pass a limit, or the budget cannot make
 *         good the old account's guarantee; EBUSY if the block is shared; ECANCELED; or EINVAL if
 *         the buffer is zeroed, reaches outside its block or is of another buffer pool.
 */
WEIR_API_ int weir_account_adopt(weir_account *account, weir_buf *buf);

/**
 * Counts `bytes` that weir does not own against an account, its parents and the budget.
 *
 * May lock and drain, to make room.
 *
 * @return 0; or, changing nothing, ENOBUFS as weir_account_acquire(), or ECANCELED.
 */
WEIR_API_ int weir_account_charge(weir_account *account, size_t bytes);

/**
 * Takes back `bytes` of what weir_account_charge() has counted.
 *
 * May lock, and run `ready` callbacks.
 *
 * @return 0; or, changing nothing, EINVAL if less than that is charged.
 */
WEIR_API_ int weir_account_uncharge(weir_account *account, size_t bytes);

/**
 * Says whose limit was met by the latest request through an account that got ENOBUFS.
 *
 * That covers chains, and a notify that had to wait. A chain may be refused a block and still
 * succeed, and no success resets the answer. So ask straight after the ENOBUFS, before any other
 * call through this account. Locks briefly.
 *
 * @return The account itself or one of its parents; NULL if it was the budget, or none has failed.
 */
WEIR_API_ weir_account *weir_account_refused_by(const weir_account *account);

/**
 * Asks to be told when an account has room for `size` bytes.
 *
 * That is one buffer, or the add, read, charge or arena allocation that this thread has just been
 * refused. It works as weir_bufpool_notify(), with the account's `resume_bytes` and not the pool's.
 * Accounts that have the same parent take turns. Once an account has been told and has found the
 * room gone, the room is held for it whenever it is told. If one of its chains was refused, all of
 * its waiters are also told when that chain may have gained space in its own blocks, which it can
 * reuse.
 *
 * A waiter that only a limit holds back costs other accounts nothing. One whose block costs more
 * than a limit waits until that is raised. `ready` gets ECANCELED if the account is closed.
 *
 * @return As weir_bufpool_notify(); EMSGSIZE also if `size` is above both the largest class and the
 *         limit of the account or of a parent; or ENOMEM.
 */
WEIR_API_ int weir_account_notify(weir_account *account, size_t size, weir_waiter *waiter);

/**
 * Changes an account's limit while it is in use. 0 is none.
 *
 * Below what is in use, nothing more is given until enough has come back. Locks, and may run
 * `ready` callbacks.
 *
 * @return 0; or, changing nothing, EBUSY if `limit` is below its guarantee, or the sum of those
 *         within it; or EINVAL if it is below `resume_bytes`.
 */
WEIR_API_ int weir_account_set_limit(weir_account *account, size_t limit);

/** Returns the buffer pool that an account belongs to. Lock-free. */
WEIR_API_ weir_bufpool *weir_account_pool(const weir_account *account);

/** Returns the `context` of an account's config. Lock-free. */
WEIR_API_ void *weir_account_context(const weir_account *account);

/**
 * Shows a visitor each open account of a buffer pool, in no set order.
 *
 * A server that is short finds whom to shed this way. Accounts that are opened during the call are
 * left out, as are those closed before their turn. The visitor runs outside every lock, with
 * cancellation held off. It may make any call but weir_bufpool_destroy(), and may close any account
 * that its thread owns. It must return, and must not switch fibers.
 *
 * While an account is shown, a close of it on another thread waits, so its context stays valid for
 * that long. A weir_each_account() on another thread waits for the whole call. So the visitor must
 * not wait for those threads, nor for a lock that they hold. Locks briefly between visits.
 *
 * @return 0; the first result of `visit` that is not 0, which ends the call; or EINVAL if `visit`
 *         is NULL.
 */
WEIR_API_ int weir_each_account(weir_bufpool *pool,
                                int (*visit)(weir_account *account, void *context), void *context);

/**
 * Reads an account's counters.
 *
 * Locks briefly. Never drains.
 */
WEIR_API_ void weir_account_get_stats(const weir_account *account, weir_account_stats *stats);

#ifdef __cplusplus
}
#endif

#endif
