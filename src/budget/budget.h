/* Size classes under one exact budget: what a buffer pool and a heap have in common.
 *
 * Each class is a pool of blocks. A block is charged when it is built, not when it is acquired, so
 * taking a free one is the pool's own hit and touches nothing shared.
 *
 * Free blocks therefore use up the budget too, and some lie in other threads' caches. Before the
 * budget refuses a request, it takes them all back: it drains each class's pool, and keeps it
 * drained. While a pool is kept so, no release can stop in a cache, and each takes the budget's
 * lock before it returns. Two things follow for whoever has that lock. Every block that is still
 * built is in use, so ENOBUFS is true. And no release can slip past a waiter.
 *
 *   room    the limit, less what is spent: see ledger.h
 *   claim   any request for room; a notify is one that only asks to be told of it
 *   family  an account with no parent, and all within it; account.h says when it is listed
 *   pause   to drop the lock between two steps of a long call, so that anything may change
 *
 * To follow a wait, read wait.h, line.h and claim.c first.
 *
 * Each file calls only those above it here. The layers above include this header and account.h.
 *
 *   part.c       the steps of a pool's acquire and release, one at a time
 *   order.c      a queue that finds the oldest entry that fits
 *   bound.h      how much memory the blocks may keep resident
 *   ledger.c     the counts, what they add up to, and how free blocks become room
 *   room.h       what a waiting line has to give
 *   silence.c    callbacks that are told and never come
 *   turns.c      keeping the lines in order
 *   offers.c     the room that callbacks have been told of
 *   keeping.c    the room that is kept for a starved waiter
 *   challenge.c  finding out whose a claim is, when it has no account
 *   wait.c       serving the lines
 *   resident.c   giving memory back, so that it follows use and keeps within the bound
 *   section.c    the way out of the lock, and reports of misuse
 *   news.c       telling an account's waiters that a chain may have space in its own blocks
 *   release.c    the slow path of every release
 *   claim.c      the slow path of every request
 *   visit.c      showing the accounts to the user
 *   account.c    opening and closing an account
 *   space.c      what chains need besides blocks
 *   trim.c       giving free blocks back, on request or with age
 *   lifecycle.c  creation, counters, forks and destruction
 *
 * Lock order: the registry, a budget, a family of accounts, a pool. The budget calls neither
 * malloc() nor free() under its lock or a family's, because a fork's handler takes those, and the
 * allocator's own handler may have run first. */
#ifndef WEIR_BUDGET_H
#define WEIR_BUDGET_H

#include "../runtime/registry.h"
#include "../runtime/waiters.h"
#include "line.h"
#include "part.h"

struct size_class {
    /* Seldom or never written. */
    size_t size;               /* the most that a request may ask of a block */
    size_t cost;               /* what a block is charged */
    _Atomic(weir_pool *) pool; /* NULL until the class is first used */
    struct budget *budget;
    size_t batch; /* the most blocks that a miss builds ahead, while there is room */

    /* Guarded by the budget's lock. The counts are in blocks, and ledger.h explains them. */
    _Alignas(CACHE_LINE) size_t built;
    size_t peak_built;
    struct demand demand;
    struct slot_list spare;
    size_t strays;     /* dropped since its pages were last given back: see resident.c */
    size_t given_back; /* in bytes: see `struct usage` */
};

/* What a block is, which is all that a buffer pool and a heap differ in. None may run the user's
 * code. */
struct class_hooks {
    /* Makes the pool, by weir__create_part(), with WEIR_GROW_NEVER and no hooks; NULL if out of
     * memory. No lock is held. Two threads may do so at once, and one's pool is then destroyed. */
    weir_pool *(*create_pool)(struct size_class *, size_t limit);
    /* Makes a new object a block; NULL if it is one as it stands. This and the next have the
     * budget's lock, and must be quick. */
    void (*init_block)(struct size_class *, void *object);
    /* A large block is in no class, and is charged only while it is in use. The result is for the
     * owner alone to read. NULL if out of memory. */
    void *(*construct_large)(struct budget *, size_t cost, size_t alignment);
    /* Takes back a large block, and calls weir__budget_uncharge_large(). No lock is held. */
    void (*release_large)(struct budget *, void *block);
    /* Gives the system `bytes` of the pages that are `kept`, or all if there are fewer, and returns
     * how many it gave. Needs the lock, and steps out. Called only while some are kept. */
    size_t (*give_back_kept)(struct budget *, size_t bytes);
    /* The memory that the owner holds outside the classes' pools. No lock is held. */
    size_t (*other_bytes)(struct budget *);
    /* In the child of a fork, undoes what other threads were doing with no lock. May be NULL. */
    void (*forget_threads)(struct budget *);
};

/* How much memory a budget may hold: see bound.h. Sizes are in bytes. */
struct bound {
    /* These never change. */
    size_t allowance;       /* what it may hold beyond twice the limit */
    size_t cache_allowance; /* the part of that which threads' caches may take */
    bool guarded;           /* a memory checker has slots take up to twice the memory */

    uint64_t refusals;
    size_t unmet_cost;      /* that of the latest claim, if the bound refused it; or 0 */
    size_t held_when_unmet; /* by the program, once the call that made that claim had failed */
};

/* What a budget has learnt of its load, from which resident.c decides how much memory to leave
 * idle. Sizes are in bytes. They are only a guide: if they are stale, that costs page faults or
 * idle memory, and never exactness or the bound. A trim or a new limit forgets them.
 *
 * Each class counts the memory that it has `given_back`. If it then takes new pages, it moves as
 * much from there to `regret`: the load goes to and fro, and that memory had better have stayed. */
struct usage {
    size_t peak_need;  /* the most that it has held, less what was idle then */
    size_t look_above; /* from here on, it may hold too much that is idle */
    size_t regret;
    size_t large_given_back; /* `given_back`, for large blocks */
    bool grew;               /* it may have taken new pages since a critical section last ended */
};

/* Memory that a critical section has finished with, and that is freed after it. */
struct litter {
    struct litter *next;
    size_t bytes;
};

struct budget {
    /* Never written again. */
    const struct class_hooks *hooks;
    struct size_class *smallest, *largest; /* the ends of an array, by rising cost */
    size_t resume_room;                    /* the least room that a callback is told of */
    int64_t max_idle_ns;                   /* the length of an interval of ageing, or 0 for none */
    char *name;
    void (*on_misuse)(const weir_misuse *, void *context);
    void *context;
    /* A pointer, as the hooks are, so that every part belongs to the copy of the library that made
     * the budget: another copy may be unloaded first. */
    weir_pool *(*create_accounts)(void);

    /* Sends every call on an account to the budget's lock. It is set during a fork, and for good by
     * a shutdown. A call that overlaps the shutdown may miss it, and then counts as earlier. */
    _Atomic uint32_t diverted;
    _Alignas(8) _Atomic uint64_t misuses;

    struct member member;
    _Alignas(CACHE_LINE) struct arbiter arbiter; /* its lock guards the rest */
    size_t limit;                                /* SIZE_MAX for none */
    size_t spent, large, reserved, spare;        /* in bytes: see ledger.h */
    size_t peak_built;                           /* the most that blocks have cost at once */
    /* The pages of freed large blocks, which the owner keeps for the next. Like spare blocks, they
     * hold memory and are not charged. The owner counts them, and lowers `unneeded_kept` with them:
     * that is the fewest that there have been in this interval of ageing. */
    size_t kept, unneeded_kept;
    size_t promised;            /* the sum of the guarantees */
    struct footprint footprint; /* the memory that the classes' pools hold */
    struct bound bound;
    struct usage usage;
    /* Calls that have dropped the lock midway through making room. While there are any, releases
     * add to the room and no class leaves its drain, or those calls might never end. */
    size_t making_room;
    /* Every class that has blocks is kept drained, and no family is listed, so the room is exact
     * and every release comes to the lock. It must be set before the lock is dropped with anyone in
     * `line` who could be served, and is cleared as soon as that line is empty. */
    bool exact;
    bool shut_down; /* never cleared */
    uint64_t exhausted;
    uint32_t stints;       /* calls of weir__space_stint() that have cut something */
    size_t outside_blocks; /* the large blocks of chains: see space.h */
    struct litter *litter;

    /* Waiting: see wait.h. */
    struct line line;
    struct queue waiters; /* all of them, whichever line they are in */
    /* After the limit is lowered, the waiters that need more than all of it are refused, in steps.
     * This is the next in `waiters` to look at, or NULL. */
    struct waiter *unchecked;

    /* The lines that offer or keep room, or expect a callback; soonest `due` first. */
    struct {
        struct line *first, *last;
    } due;

    uint64_t last_ticket;
    uint64_t overtakes; /* requests served past the oldest waiter of some line */
    /* The latest claim was a request that got ENOBUFS and was not challenged. A notify that finds
     * this set is taken to be from the same caller. A wrong guess costs only some fairness. */
    bool just_refused;
    struct challenge challenge;

    weir_pool *accounts; /* NULL until the first is opened */

    /* Families that may have more reserved than they are owed, newest first. */
    struct {
        weir_account *first, *last;
    } listed;

    size_t account_count, named_accounts, account_lines;
    uint64_t accounts_opened;
    struct account_visit *visit; /* the innermost call of weir_each_account(), or NULL */
    size_t peak_accounts;        /* in this interval of ageing */
    int64_t interval_start;      /* 0 before the first, and while unneeded blocks go */
};

#define for_each_class(cls, budget)                                                                \
    for (struct size_class * (cls) = (budget)->smallest; (cls) <= (budget)->largest; (cls)++)

static inline weir_pool *class_pool(const struct size_class *cls) {
    /* Acquire: pairs with the release in open_class(). */
    return load_acquire(&cls->pool);
}

/* Needs the lock, and a pool. It is an estimate while other threads are at work. */
static inline size_t class_free_blocks(const struct size_class *cls) {
    return excess(cls->built, weir_in_use(class_pool(cls)));
}

/* lifecycle.c. */

/* The fields that the configs of a buffer pool and of a heap share, with their meanings. */
struct budget_config {
    const char *name;
    size_t budget, resume_bytes;
    int64_t max_idle_ns;
    void (*on_misuse)(const weir_misuse *, void *context);
    void *context;
    unsigned flags;
};

#define BUDGET_CONFIG(given, default_name)                                                         \
    ((struct budget_config){(given)->name ? (given)->name : (default_name), (given)->budget,       \
                            (given)->resume_bytes, (given)->max_idle_ns, (given)->on_misuse,       \
                            (given)->context, (given)->flags})

/* Returns what is wrong, or NULL. */
const char *weir__budget_config_error(struct budget_config config);
/* The owner's last step in creating itself: from then on it is visited, measured and maintained.
 * `budget` is zero but for `hooks`, `smallest`, `largest` and any huge `footprint.page`, and the
 * classes have their sizes. False if out of memory, with nothing to undo. */
bool weir__budget_start(struct budget *budget, struct budget_config config, weir_kind kind,
                        void *owner);
/* Makes every waiter, and every later acquire, fail with ECANCELED. */
void weir__budget_shut_down(struct budget *budget);
/* The owner's first step in destroying itself. Returns how many blocks were in use, and reports
 * them if `leaks_are_misuse`. */
size_t weir__budget_destroy(struct budget *budget, bool leaks_are_misuse);
/* A heap's are the same, but for those of accounts. */
weir_bufpool_stats weir__budget_stats(struct budget *budget);
/* As weir_heap_set_budget(), or EBUSY if that is less than accounts are guaranteed. */
int weir__budget_set_limit(struct budget *budget, size_t limit);

/* trim.c. */

/* Unbuilds all but `keep` bytes of free blocks, keeping small ones first. Returns their cost. */
size_t weir__budget_trim(struct budget *budget, size_t keep);
/* One round of ageing, for a budget that has `max_idle_ns`. Needs the lock, and pauses. Returns as
 * weir_maintain(). */
int64_t weir__budget_age(struct budget *budget);

/* The lock, and section.c. */

/* Takes the lock. Until the matching budget_leave(), this thread runs no callback. */
static inline void budget_enter(struct budget *budget) {
    weir__defer_callbacks(true);
    weir__lock_take(&budget->arbiter.lock);
}

void weir__budget_leave(struct budget *budget);

/* The one way out. It serves the waiters, gives memory back if too much is spare, unlocks, and runs
 * callbacks, which are any of the user's code: the budget may be gone when it returns. */
static inline void budget_leave(struct budget *budget) {
    weir__budget_leave(budget);
}

/* Answers the waiters that can be answered. It is the budget's serve_function, from wait.c. */
bool weir__wait_serve(struct arbiter *arbiter);

/* Serves the waiters and lets other threads have the lock, between two steps of a long call. */
static inline void weir__budget_pause(struct budget *budget) {
    weir__let_others_in(&budget->arbiter, weir__wait_serve);
}

/* Serves the waiters and drops the lock, for a system call. budget_step_in() must follow. It runs
 * no callback, even in a hook, whose copy of the library may not be the one that took the lock. */
static inline void weir__budget_step_out(struct budget *budget) {
    weir__defer_callbacks(true);
    weir__unlock_and_serve(&budget->arbiter, weir__wait_serve);
    weir__defer_callbacks(false);
}

static inline void budget_step_in(struct budget *budget) {
    weir__lock_take(&budget->arbiter.lock);
}

/* As the hook `give_back_kept`, for any budget. */
static inline size_t budget_give_back_kept(struct budget *budget, size_t bytes) {
    if (!budget->kept || !bytes)
        return 0;
    size_t given = budget->hooks->give_back_kept(budget, bytes);
    weir__adopt_callbacks(&budget->arbiter);
    return given;
}

/* Tells `on_misuse`, or else stderr. The caller gives the kind, the pointer and the count, and
 * holds no lock. `budget` is NULL if a trim has zeroed what would say whose it was. */
void weir__budget_report(struct budget *budget, weir_misuse misuse, const char *what);

/* claim.c. */

enum claim_kind {
    CLAIM_BLOCK,    /* a block of `cls`, or a large one if that is NULL */
    CLAIM_CHARGE,   /* bytes of the user's own */
    CLAIM_ADOPTION, /* the cost of a block that exists */
    CLAIM_NOTICE,   /* nothing yet: `waiter` is to be told when the rest would succeed */
};

/* A request for room. Fields that its kind has no use for are zero. */
struct claim {
    enum claim_kind kind;
    weir_account *account; /* which is to pay, or NULL for the budget alone */
    size_t cost;
    struct size_class *cls;
    struct size_class *least; /* a class down to this one will do, and a wait is for this one */
    bool more_follows;        /* the same call on a chain is to claim another block next */
    size_t alignment;         /* of a large block; 0 if one only grows by `cost` */
    bool optional;            /* the call succeeds without it, so a refusal is not counted */
    bool overdraws;           /* it may pass the limits of accounts, though not the budget */
    int64_t timeout_ns;       /* for a block that has no account */
    weir_account *from;       /* which pays for the adopted block so far, or NULL */
    weir_waiter *waiter;

    /* weir__claim() sets the rest. */
    uintptr_t offer;        /* the tag that this budget left in `waiter`, or 0: see offers.c */
    bool answers_challenge; /* it is the notify that follows one: see challenge.c */
    unsigned reliefs;       /* for weir__budget_relieve() */
    void *block;            /* the result */
};

/* The one slow path. Returns as the public call of its kind: weir_alloc_timed(),
 * weir_account_charge(), weir_account_adopt() or weir_heap_notify(). */
int weir__claim(struct budget *budget, struct claim *claim);
/* The same for one that does not wait, from a caller that has the lock. It may pause. */
int weir__claim_locked(struct budget *budget, struct claim *claim);
/* Makes `wanted` bytes of room, or else leaves the room exact and returns false. Needs the lock,
 * and pauses. `cls` is the class that is short, or NULL. */
bool weir__budget_make_room(struct budget *budget, struct size_class *cls, size_t wanted);

/* release.c. */

/* Follows weir__pool_finish_push() into a class that is kept drained. */
void weir__class_tell_release(struct size_class *cls);
/* 0, or the error of a misuse that the class's pool has reported. */
int weir__class_finish_release(struct size_class *cls, void *block, enum push push);
/* Needs the lock. */
void weir__budget_uncharge_large(struct budget *budget, size_t bytes);

/* The fast paths. A function that calls them is NOINLINE: see runtime/thread.h. */

/* After NULL, call weir__claim(). */
static ALWAYS_INLINE void *class_take_free(struct size_class *cls) {
    weir_pool *pool = class_pool(cls);
    return likely(pool) ? pool_take_free(pool, own_front(pool)) : NULL;
}

static ALWAYS_INLINE int class_release(struct size_class *cls, void *block) {
    /* Relaxed: whoever holds a block has seen its pool. */
    enum push push = pool_push(own_front(load_relaxed(&cls->pool)), block);
    return likely(push == PUSH_DONE) ? 0 : weir__class_finish_release(cls, block, push);
}

#endif
