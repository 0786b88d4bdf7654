/* Size classes under one exact budget. The layers above include only this header and account.h.
 *
 * Each class is a pool of blocks that grows only when the budget says so. A block is charged when
 * it is built, not when it is acquired, so a hit is the pool's own and touches nothing shared.
 *
 * When there is no room to build, the budget unbuilds free blocks. It finds the last of them by
 * keeping the classes' pools drained. A release into such a pool takes the budget's lock before it
 * returns, so under that lock a pool that was found empty stays so: all that is built is in use.
 * ENOBUFS is decided on that, and the same lock brings every release to the waiters.
 *
 *   ledger.c     the counts, and what they add up to
 *   share.c      what is held back for accounts
 *   blocked.c    accounts' waiters
 *   room.c       where room comes from, and who gets it
 *   trim.c       how memory goes back to the system
 *   budget.c     acquire, release and notify
 *   claim.c      the same through an account
 *   account.c    opening and closing one
 *   lifecycle.c  creation, counters, misuse, forks and destruction
 *
 * Lock order: the registry, a budget, a family of accounts, a pool. */
#ifndef WEIR_BUDGET_H
#define WEIR_BUDGET_H

#include "../pool/budgeted.h"
#include "../runtime/registry.h"
#include "../runtime/waiters.h"

/* A block that is too large for any class is described by one of these too, made for the occasion.
 * It has an alignment and no pool, and is charged only while it is in use. */
struct size_class {
    /* Seldom or never written. */
    size_t size;               /* the most that a request may ask of a block */
    size_t cost;               /* what a block is charged */
    _Atomic(weir_pool *) pool; /* NULL until the class is first used */
    struct budget *budget;
    size_t batch;           /* the most blocks that a miss builds ahead, while there is room */
    size_t large_alignment; /* 0 in a class that has a pool */

    /* Guarded by the budget's lock. The counts are in blocks, and ledger.c explains them. */
    _Alignas(CACHE_LINE) size_t built;
    size_t peak_built;
    size_t built_at_start, unneeded; /* for ageing: see trim.c */
    struct chain idle;
    size_t given_back; /* since the last trim, and not needed again yet */
    struct queue threads, callbacks;
    struct size_class *next_waited_on;
};

/* What makes a block of an object of the class's pool. None may run the user's code. */
struct class_hooks {
    /* Makes the pool, by weir__create_part(), with WEIR_GROW_NEVER and no hooks; NULL if out of
     * memory. No lock is held. Two threads may do so at once, and one's pool is then destroyed. */
    weir_pool *(*create_pool)(struct size_class *, size_t limit);
    /* These have the budget's lock, and must be quick. False or NULL if out of memory. The
     * first two, and `give_back`, are NULL if an object is a block as it stands. */
    bool (*construct)(struct size_class *, void *block);
    void (*destruct)(struct size_class *, void *block);
    void *(*construct_large)(const struct size_class *);
    /* Takes back a large block, and calls weir__budget_uncharge_large(). No lock is held. */
    void (*release_large)(struct budget *, void *block);
    /* Gives the system the pages that `destruct` has freed. No lock is held. */
    void (*give_back)(struct size_class *);
    /* The memory that the owner holds outside the classes' pools. No lock is held. */
    size_t (*other_bytes)(struct budget *);
};

struct budget {
    /* Set by the owner before weir__budget_init(), as are each class's size and cost. */
    const struct class_hooks *hooks;
    struct size_class *smallest, *largest; /* the ends of an array, by rising cost */
    size_t resume_room;                    /* the least room that a callback is told of */
    int64_t max_idle_ns;                   /* the length of an interval of ageing, or 0 for none */
    const char *name;
    void (*on_misuse)(const weir_misuse *, void *context);
    void *context;

    /* A pointer, as the hooks are, so that every part belongs to the copy of the library that made
     * the budget: another copy may be unloaded first. */
    weir_pool *(*create_accounts)(void);

    _Atomic uint32_t diverted; /* accounts must come to the lock: it is forking, or shut down */
    _Alignas(8) _Atomic uint64_t misuses;

    struct member member;
    _Alignas(CACHE_LINE) struct monitor monitor; /* its lock guards the rest */
    size_t limit;                                /* the owner sets it too; SIZE_MAX for none */
    size_t spent, large, reserved, idle, slack;  /* in bytes; see ledger.c */
    size_t making_room;                          /* calls that are midway through it */
    struct size_class *waited_on;                /* a list of the classes that have waiters */
    struct size_class *spare_classes;            /* large ones that have had waiters */
    bool shut_down;
    uint64_t exhausted;

    weir_pool *accounts;          /* NULL until the first is opened */
    struct weir_account *listed;  /* families that may have more reserved than they are owed */
    struct weir_account *blocked; /* the first family that waits for room */
    bool blocked_drained;         /* every free block has been found for those */
    size_t promised;              /* the sum of the guarantees */
    size_t account_count, named_accounts;
    size_t peak_accounts;   /* in this interval of ageing */
    size_t peak_built;      /* in bytes */
    int64_t interval_start; /* 0 before the first, and while unneeded blocks go */
};

#define for_each_class(cls, budget)                                                                \
    for (struct size_class * (cls) = (budget)->smallest; (cls) <= (budget)->largest; (cls)++)

/* In bytes, up to `waiters`. */
struct budget_stats {
    size_t limit;  /* 0 for none */
    size_t in_use; /* with what is reserved, and the room that is kept for a starved waiter */
    size_t built, reserved;
    size_t held; /* by the classes' pools and the owner, bookkeeping included */
    size_t waiters, accounts;
    uint64_t exhausted, misuses;
};

/* The rest of `budget` and its classes is zero. False if out of memory, with nothing to undo. */
bool weir__budget_init(struct budget *budget);
/* The owner's last step in creating itself. From then on it is visited, measured and maintained. */
void weir__budget_list(struct budget *budget, weir_kind kind, void *owner);
/* Makes every waiter, and every later acquire, fail with ECANCELED. */
void weir__budget_shut_down(struct budget *budget);
/* The owner's first step in destroying itself. Returns how many blocks were in use. */
size_t weir__budget_destroy(struct budget *budget);
/* Unbuilds all but `keep` bytes of free blocks, keeping small ones first. Returns their cost. */
size_t weir__budget_trim(struct budget *budget, size_t keep);
struct budget_stats weir__budget_stats(struct budget *budget);
/* 0, or EBUSY if that is less than accounts are guaranteed. */
int weir__budget_set_limit(struct budget *budget, size_t limit);
/* Tells `on_misuse`, or else stderr. The caller gives the kind, the pointer and the count, and
 * holds no lock. `budget` is NULL if a trim has zeroed what would say whose it was. */
void weir__budget_report(struct budget *budget, weir_misuse misuse, const char *what);

static inline void budget_lock(struct budget *budget) {
    weir__lock_take(&budget->monitor.lock);
}

/* For a caller that has the lock. It is dropped, and waiters are served. */
void weir__budget_uncharge_large(struct budget *budget, size_t bytes);

static inline weir_pool *class_pool(const struct size_class *cls) {
    /* Acquire: pairs with the release in weir__class_open(). */
    return load_acquire(&cls->pool);
}

/* The fast path of an acquire. After NULL, call weir__class_acquire(). A function that calls this
 * or class_release() is NOINLINE: see runtime/thread.h. */
static ALWAYS_INLINE void *class_take_free(struct size_class *cls) {
    weir_pool *pool = class_pool(cls);
    return likely(pool) ? pool_take_free(pool) : NULL;
}

/* Gives a class its pool, with no lock held. False if out of memory. */
bool weir__class_open(struct size_class *cls);
/* Takes a block of `cls`, or failing that of the largest class down to `least` that has room. If
 * none has, waits up to `timeout_ns` for `least`. Returns as weir_alloc_timed(). */
int weir__class_acquire(struct size_class *cls, struct size_class *least, int64_t timeout_ns,
                        void **block);
/* As weir_bufpool_notify(). */
int weir__class_notify(struct size_class *cls, weir_waiter *waiter);
/* Follows weir__pool_finish_push() into a class that is kept drained. */
void weir__class_tell_release(struct size_class *cls);
/* 0, or the error of a misuse that the class's pool has reported. */
int weir__class_finish_release(struct size_class *cls, void *block, enum push push);

static ALWAYS_INLINE int class_release(struct size_class *cls, void *block) {
    /* Relaxed: whoever holds a block has seen its pool. */
    enum push push = pool_push(load_relaxed(&cls->pool), block);
    return likely(push == PUSH_DONE) ? 0 : weir__class_finish_release(cls, block, push);
}

#endif
