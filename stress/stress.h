/* What the parts of weir-stress share.
 *
 * A scenario runs in rounds. A round builds a rig (a pool whose config varies with the seed), has
 * workers take the scenario's steps on it at random, joins them, and audits the pool.
 *
 * Bookkeeping is relaxed, so that TSan sees only the orderings that the library provides. The one
 * exception is handing something to another thread, which orders the giver before the taker. */
#ifndef STRESS_STRESS_H
#define STRESS_STRESS_H

#include "ledger.h"
#include "os/os.h"

#include <errno.h>
#include <weir/account.h>
#include <weir/cache.h>
#include <weir/heap.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)

enum {
    HAND_SIZE = 2048,   /* the most objects that a worker holds */
    MAILBOX_SIZE = 256, /* the most that are between threads */
    MOST_BUFFERS = 257, /* one more than the budget allows */
    SOAK_SAMPLES = 20,
    MOST_THREADS = 1024,
    NO_LIMIT = 1 << 30,      /* the ledger's limit for an unbounded pool */
    CONSTRUCT_FAILED = EDOM, /* what `construct` returns when it fails on purpose */
};

/* What a run did. Those from DRAINS on come from the pools' stats. */
enum count {
    STEPS,
    ACQUIRED,
    REFUSED,
    HANDOFFS,
    CANCELLED,
    STOLEN,
    FORKS,
    SANDBOXES,
    NOTIFIES,
    IDLED,
    LEAKS,
    REORDERED,
    DRAINS,
    GROWS,
    WAITS,
    TIMEOUTS,
    DISCARDED,
    TRIMMED,
    RETIRED,
    INVALID,
    FAILED,
    TURNED_AWAY,
    COUNTS
};

extern const char *const count_names[COUNTS];

enum trait {
    GREEDY = 1 << 0,      /* workers ask for more than there is; otherwise every refusal is false */
    PLAIN = 1 << 1,       /* always the cached fast path: no wipe, prototype or WEIR_NO_CACHE */
    CHECKED = 1 << 2,     /* never WEIR_UNCHECKED or WEIR_COMPACT, so it has handles */
    HOOKS = 1 << 3,       /* construct, reset and destruct */
    BUFFERS = 1 << 4,     /* the rig has a buffer pool too */
    ONE_WAY = 1 << 5,     /* the pool must stay small, though it has no capacity */
    RESIZED = 1 << 6,     /* the capacity starts at half, and moves */
    SANDBOX = 1 << 7,     /* changes the process for good, so each round gets its own */
    HEAP = 1 << 8,        /* the rig has a heap too */
    FORKING = 1 << 9,     /* it is about fork_child(), which not every system can take */
    CANCELLING = 1 << 10, /* likewise cancel_thread() */
    ON_REQUEST = 1 << 11, /* it runs only if it is named */
};

struct worker;
struct rig;
typedef void step(struct worker *);

struct scenario {
    const char *name, *summary;
    size_t capacity; /* 0: no limit */
    size_t burst;    /* the most objects that a step asks for */
    unsigned traits;
    unsigned threads;                /* the fewest workers that will do */
    enum count reaches;              /* the run goes on until this is above zero */
    void (*configure)(struct rig *); /* may change the config and traits that were chosen */
    void (*settle)(struct rig *);    /* runs between the workers and the audit */
    step *lead[8];                   /* if there are any, the first worker takes these instead */
    step *steps[32];
    void (*run)(const struct scenario *); /* replaces the usual rounds */
};

struct object {
    volatile uint32_t holder; /* not atomic: two holders are a race that TSan reports */
    uint32_t residue;         /* shows whether reset, wipe or prototype has been applied */
    uint32_t constructed;
    weir_handle handle;
    void *part; /* from the rig's second pool, for as long as this is constructed */
    void *next; /* lists the objects that an audit holds */
};

struct rig {
    const struct scenario *scenario;
    unsigned traits, threads;
    uint64_t random;
    bool lasting; /* serves many rounds, so it is never shut down */
    weir_config config;
    weir_pool *pool, *parts;
    struct ledger objects;
    size_t withheld; /* how far the capacity is below the limit; entered as demand, by the lead */
    _Atomic size_t constructs, resets, dawdles, alive;
    _Atomic size_t destructors; /* calls of weir_trim() and weir_discard() in progress */
    _Atomic bool stop, closing, sandboxed;
    _Atomic size_t started, finished, served, arrivals;
    void *_Atomic mailbox[MAILBOX_SIZE];
    void *_Atomic caches[4];
    _Atomic weir_handle handles[4];
    void *_Atomic shown[16]; /* objects that were in use once, and may be still */

    weir_bufpool *bufpool;
    size_t headroom;
    struct ledger bytes;
    void *_Atomic parcels[3];
    weir_account *tenant;
    struct ledger tenant_bytes;

    weir_heap *heap;
    struct ledger heap_bytes;
    void *_Atomic heap_mail[16];
};

/* An async request. It outlives its step, so that a late `ready` is noticed. */
struct request {
    weir_waiter waiter;
    struct worker *worker;
    _Atomic bool expected;
    struct semaphore *answered;
    bool queued;
    bool release_at_once; /* from inside `ready` */
    void *object;
    int error;
};

struct worker {
    struct rig *rig;
    uint32_t mark; /* what it writes in `holder` */
    uint64_t random;
    struct thread *thread;
    weir_cache *cache; /* if set, single objects go through it */
    struct request requests[2];
    uint64_t counts[COUNTS];
    void *hand[HAND_SIZE];
    weir_buf buffers[MOST_BUFFERS];
    const unsigned char *bytes; /* what the first of those holds; each next starts a byte later */
};

/* options.c */
extern struct options {
    unsigned threads, timeout;
    double seconds;
    uint64_t seed;
    bool json;
    char **names; /* of the scenarios to run; ends with NULL */
} options;

void parse_options(char **argv);

/* main.c */
void show_progress(void);

/* run.c. The report is shared with the processes that run the scenario, and so survives them. */
extern struct report {
    char name[32];

    enum verdict { PASS, FAIL, SKIP } verdict;

    _Atomic bool decided;
    char message[256];
    int64_t start;
    double seconds;
    uint64_t rounds, counts[COUNTS];
    uint64_t resident_sum[SOAK_SAMPLES], resident_count[SOAK_SAMPLES]; /* KiB; only for a soak */
} *report;

#define CHECK(condition, ...) ((condition) ? (void)0 : fail(__VA_ARGS__))
PRINTF_LIKE _Noreturn void fail(const char *format, ...);
_Noreturn void skip(const char *reason);
PRINTF_LIKE void note(const char *format, ...);
void run_scenario(const struct scenario *scenario);
void run_round(const struct scenario *scenario);
void run_workers(struct rig *rig);
_Noreturn void run_as_child(void);
PRINTF_LIKE void child_failed(const char *format, ...);
void child_hung(void);
enum count goal(const struct scenario *scenario);
double elapsed(void);
uint64_t mix(uint64_t *state);

static inline size_t below(uint64_t *random, size_t n) {
    return (size_t)((mix(random) >> 32) * n >> 32);
}

static inline bool one_in(uint64_t *random, size_t n) {
    return below(random, n) == 0;
}

/* rig.c */
struct rig *rig_create(const struct scenario *scenario);
void rig_audit(struct worker *auditor);
void rig_destroy(struct rig *rig);
size_t exhaust(struct worker *worker, bool alone);
weir_stats stats_of(struct rig *rig);

/* hold.c */
enum { MARK = 0x5eed0000, IN_TRANSIT = MARK | 0xffff, DIRTY = 0xd1, PROTOTYPE = 0x9707 };

struct entry ask(struct worker *worker, size_t n);
void refused(struct worker *worker, struct ledger *ledger, struct entry entry, int error);
void mark(struct worker *worker, struct object *object);
void unmark(struct worker *worker, struct object *object);
void remark(struct rig *rig, struct object *object, uint32_t from, uint32_t to);
void count_held(struct ledger *ledger, size_t amount);
void own(struct worker *worker, void **objects, size_t n);
void disown(struct worker *worker, void **objects, size_t n);
size_t take(struct worker *worker, struct entry entry);
void give(struct worker *worker, size_t n);
bool post(void *_Atomic *slot, void *item);
void *collect(void *_Atomic *slot);
void succeeds(int error, const char *call);

/* The steps, by file: flow.c, waiting.c, control.c, process.c with os/, and buffers.c. */
step burst, hammer, squeeze, bulk, overreach, produce, consume, borrow_cache, discard, swarm;
step wait_timed, wait_then_meet, wait_async, wait_in_order, wait_forever, ask_again, hog, shut_down;
step trim, reserve, reserve_half, resize, flood, offer_handle, steal_handle, walk, scan, watch;
step short_thread, cancel_thread, fork_child, refuse_membarrier, sandboxed_thread;
step buffer_burst, buffer_hammer, buffer_squeeze, buffer_share, buffer_chain, buffer_receive,
    buffer_wait, buffer_notify, buffer_trim;

/* flow.c */
void delay_stores(struct worker *worker);

/* waiting.c */
void request_arm(struct request *request);
bool request_await(struct request *request, bool may_cancel);
void request_disarm(struct request *request);
/* Follows a notify that returned `error`: waits for its answer or cancels it, and returns that. */
int request_finish_notify(struct request *request, int error);
int64_t some_timeout(struct worker *worker);

/* process.c */
void use_high_memory(struct rig *rig);
void maybe_start_sandboxed(struct rig *rig);

/* os/. Makes membarrier fail with `error`: on the calling thread, or on all of this process's. */
void enter_sandbox(int error, bool all_threads);

/* litmus.c */
void litmus(const struct scenario *scenario);

/* buffers.c */
void buffers_create(struct rig *rig);
size_t take_buffers(struct worker *worker, size_t most, bool greedy);
void give_buffers(struct worker *worker, size_t n);
void buffers_audit(struct worker *auditor);

/* upkeep.c */
typedef void rig_function(struct rig *);
rig_function with_validation, with_lifetimes, with_ageing, with_pacing, with_all_upkeep,
    with_any_objects, with_few_waiters, with_leak_records, with_live_bits, upkeep_settle;
step inspect_one, retire, maintain, run_constructions, shrink, wait_until_idle, queue_up,
    report_leaks, walk_in_bulk;

/* groups.c */
rig_function with_group, with_failing_group, group_settle;
step member_visit, member_bulk, member_passing, member_tend, group_resize;

/* marks.c */
rig_function expect_second_releases, release_all_again;
step show_burst, name_own, name_shown, flood_unnamed, name_late, spawn_entity, kill_entities;

/* monitor.c */
step passing_pools, list_pools, write_metrics, maintain_all, lend_maintenance;
void age_quickly(struct rig *rig);

/* reuse.c */
step chain_wrap_round, chain_overdraw, chain_receive;

/* rivals.c */
step hold_contest;

/* maintaining.c */
step serve_requests;
void open_server(struct rig *rig);
void close_server(struct rig *rig);

/* accounts.c and heap.c */
step account_visit;
step account_burst, account_guarantee, account_notify, account_wait_for_much, account_churn;
step heap_burst, heap_exchange, heap_resize, heap_scatter, heap_wait, heap_notify, heap_trim;
void accounts_create(struct rig *rig);
void heap_create(struct rig *rig);
void heap_audit(struct worker *auditor);

/* pinned.c */
step pinned_scatter, pinned_wait;
void pinned_configure(struct rig *rig);

/* soak.c */
void soak(const struct scenario *scenario);
uint64_t soak_resident(size_t from, size_t to);

/* scenarios.c. The list ends with a NULL name. */
extern const struct scenario scenarios[];
const struct scenario *find_scenario(const char *name);

#endif
