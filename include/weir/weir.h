/* weir: thread-safe pools of objects of one size.
 *
 * A pool builds an object when it first needs it, and the object is then either free or in use. The
 * pool's room is how many more objects its capacity allows it to build. Each thread caches some
 * free objects, and a pool that runs short drains those caches, which takes a system call.
 *
 * A function that returns int returns 0 or an error number. One that creates or acquires returns
 * NULL and sets errno, and a call that succeeds leaves errno alone. Any calls on one pool may
 * overlap, unless their comments say otherwise. None is async-signal-safe.
 *
 * On most systems a cache hit is inline, and so is the use of a handle, in shared objects too.
 * Define WEIR_NO_INLINE to call the library instead.
 *
 * Names that end in an underscore are private. */
#ifndef WEIR_WEIR_H
#define WEIR_WEIR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define WEIR_VERSION "0.3.0"

/* One header serves the DLL and the static library, so nothing is marked for import. Elsewhere,
 * noplt saves a jump on every call into the shared library. A copy that is built into another
 * module is not marked for export, or a plugin would stand in for the host's library. */
#if defined(_WIN32) && defined(WEIR_BUILDING_DLL)
#define WEIR_API_ __declspec(dllexport)
#elif defined(_WIN32) || defined(WEIR_BUILDING_STATIC) || defined(WEIR_BUILDING_ONE_FILE)
#define WEIR_API_
#elif defined(__GNUC__) && !defined(__clang__)
#define WEIR_API_ __attribute__((visibility("default"), noplt))
#elif defined(__GNUC__)
#define WEIR_API_ __attribute__((visibility("default")))
#else
#define WEIR_API_
#endif

/* The default alignment of a small object. MSVC has no max_align_t in C. */
#ifdef _WIN32
#define WEIR_MAX_ALIGN_ (2 * sizeof(void *))
#elif defined(__cplusplus)
#define WEIR_MAX_ALIGN_ alignof(max_align_t)
#else
#define WEIR_MAX_ALIGN_ _Alignof(max_align_t)
#endif

#ifdef __cplusplus
extern "C" {
#endif

/** The most objects that one pool can hold. */
#define WEIR_MAX_OBJECTS 268435454u
/** As `cache_size`: no caches. Every call goes to the shared lock-free stack. */
#define WEIR_NO_CACHE SIZE_MAX
/** As a timeout: wait without limit. */
#define WEIR_FOREVER INT64_MAX

/** Flag: no misuse checks, so no handles; walks and weir_release_all() need WEIR_TRACK_LIVE. */
#define WEIR_UNCHECKED 0x1u
/** Flag: zero each object on release, so that every acquire gets zeros. */
#define WEIR_WIPE 0x2u
/** Flag: ask for transparent huge pages. Memory then comes and goes a huge page at a time. */
#define WEIR_HUGE_PAGES 0x4u
/** Flag: never use membarrier(2) or its like. Every acquire and release then runs a fence. */
#define WEIR_NO_MEMBARRIER 0x8u
/**
 * Flag: keep the misuse checks, but in the first 8 bytes of a free object and not behind it.
 *
 * An object of 64 bytes then takes 64, and not 128. A release overwrites those 8 bytes, and an
 * acquire sets them to zero. A write to them while the object is free hides a second release, and
 * so may a trim of the object that overlaps that release. The pool cannot have `construct`,
 * WEIR_UNCHECKED or handles, and needs WEIR_TRACK_LIVE for walks and weir_release_all().
 */
#define WEIR_COMPACT 0x10u
/**
 * Flag: keep a bit for each object in use, so that a walk passes over the others 64 at a time.
 *
 * Every acquire and release then pays for a call and an atomic read-modify-write. It gives walks
 * and weir_release_all() to compact and unchecked pools too.
 */
#define WEIR_TRACK_LIVE 0x20u
/**
 * Flag: hand out the object that has been free longest, and not the one released last.
 *
 * That spreads the load over all objects, so few become idle. The pool is then *ordered*, as one
 * with `group` or `keepalive_ns` is: it has no caches, every acquire and release takes its lock,
 * and weir_cache_try_acquire() finds nothing.
 */
#define WEIR_FIFO 0x40u
/**
 * Flag: while constructions fail, give callers the error, and do not keep them waiting.
 *
 * One waiter stays for each object that is in use or being constructed, oldest first, and the rest
 * get the error. So does an acquire that finds no free object during the back-off. EINPROGRESS,
 * EAGAIN, ENOBUFS and ECANCELED become EIO.
 */
#define WEIR_FAIL_FAST 0x80u
/**
 * Flag: leave the count of acquires and the time held out of the metrics.
 *
 * A pool with `construct` and a capacity of at most 256 measures those, and so makes a call for
 * every acquire and release. With this flag its hits are inline, unless another field needs the
 * call.
 */
#define WEIR_UNMETERED 0x100u

/** What weir_index_of() gives for a pointer that has no index. */
#define WEIR_NO_INDEX UINT32_MAX

/** A pool of objects of one size. */
typedef struct weir_pool weir_pool;
/** Pools that share one limit: see <weir/group.h>. */
typedef struct weir_group weir_group;

/** How many objects a pool builds when it runs short. Never more than its capacity allows. */
typedef enum weir_growth {
    WEIR_GROW_DEFAULT,   /* geometric; with `construct`, one, and only when all others are in use */
    WEIR_GROW_GEOMETRIC, /* doubles the number built */
    WEIR_GROW_STEP,      /* `grow_step` at a time */
    WEIR_GROW_NEVER,     /* only `initial` and weir_reserve() build objects */
    WEIR_GROW_CUSTOM     /* `grow` says how many; at least one is built */
} weir_growth;

/** The mistakes that a pool notices. */
typedef enum weir_misuse_kind {
    WEIR_MISUSE_FOREIGN = 1, /* a pointer that is not the start of one of the pool's objects */
    WEIR_MISUSE_NOT_IN_USE,  /* an object that is already free: a double release */
    WEIR_MISUSE_LEAKED       /* objects were still in use when the pool was destroyed */
} weir_misuse_kind;

/** What `on_misuse` is told. Valid only during the call. */
typedef struct weir_misuse {
    weir_misuse_kind kind;
    weir_pool *pool;
    const char *name;    /* the pool's */
    const void *pointer; /* the one refused; NULL for a leak */
    size_t count;        /* of objects leaked; otherwise 1 */
    const char *message; /* one line that says all of this */
} weir_misuse;

/** What `on_leak` is told about an object in use. Valid only during the call. */
typedef struct weir_leak {
    weir_pool *pool;
    const char *name;    /* the pool's */
    const void *object;  /* it may be released at any moment, so do not read it */
    const void *site;    /* the return address of the call that acquired it */
    uint64_t thread;     /* the system's id for the thread that made it, or that ran `ready` */
    int64_t held_ns;     /* how long ago that was */
    const char *message; /* one line that says all of this, with the site as addr2line takes it */
} weir_leak;

/**
 * Where a pool gets its memory, in place of malloc and mmap.
 *
 * Both functions may run on any thread, and under the pool's lock, so they must not use that pool.
 * `allocate` returns NULL if it has nothing; the memory need not be zeroed. `deallocate` is given
 * the size and alignment that were asked for.
 */
typedef struct weir_allocator {
    void *(*allocate)(size_t size, size_t alignment, void *context);
    void (*deallocate)(void *block, size_t size, size_t alignment, void *context);
    void *context;
} weir_allocator;

/**
 * How a pool behaves. A field left zero means the default.
 *
 * Hooks run outside every lock, on several threads at once, and may use other pools. They must
 * return: no longjmp, exception or thread exit, and in `reset` no cancellation.
 *
 * With `prototype`, an acquire is a call into the library and not inline. With `reset` or
 * WEIR_WIPE, a release is. With an alignment of 256 or more both are, unless the pool is compact or
 * unchecked.
 */
typedef struct weir_config {
    const char *name;   /* for reports; copied */
    size_t object_size; /* the only required field */
    size_t alignment;   /* a power of two; 0: as malloc, and 64 for objects of 64 bytes or more */
    size_t initial;     /* built and paged in by weir_create() */
    size_t capacity;    /* most objects that may exist; 0: no limit */
    size_t cache_size;  /* objects per thread; 0: the pool chooses; or WEIR_NO_CACHE */
    unsigned flags;     /* WEIR_COMPACT and the other flags above */
    weir_growth growth;
    size_t grow_step;                            /* for WEIR_GROW_STEP */
    size_t (*grow)(size_t built, void *context); /* for WEIR_GROW_CUSTOM */
    const void *prototype;                       /* copied; fills the object on every acquire */
    /* Runs once, when the object is built. An error number fails that acquire; EINPROGRESS, EAGAIN,
     * ENOBUFS and ECANCELED become EIO. Excludes `prototype` and WEIR_WIPE. */
    int (*construct)(void *object, void *context);
    /* Runs on every release. Nonzero discards the object. */
    int (*reset)(void *object, void *context);
    /* Runs once, when the object is discarded or trimmed, or the pool is destroyed. */
    void (*destruct)(void *object, void *context);
    /* Runs on every misuse. By default a pool's first misuse, and a leak, go to stderr. */
    void (*on_misuse)(const weir_misuse *misuse, void *context);
    void *context;      /* passed to every hook */
    void *memory;       /* the caller's own memory for the objects; never given to the system */
    size_t memory_size; /* see weir_memory_needed() */

    /* Ageing. weir_maintain() acts on these; the lifetime is checked on acquire and release too. */
    size_t min_idle;         /* free objects to keep, and to build back up to */
    int64_t max_idle_ns;     /* a free object that has lain unused this long is destructed */
    int64_t max_lifetime_ns; /* an older one is, once it is free; each gets up to an eighth less */
    /* Runs on acquire if the object has lain free for `validate_after_ns`, unless it was only just
     * built. Nonzero discards it, and the acquire goes on to another. It should not block. */
    int (*validate)(void *object, void *context);
    int64_t validate_after_ns;

    /* In place of `construct`, for work that ends later. It must not block, and may run inside any
     * call on the pool. It returns 0, and then weir_constructed() must follow, or else an error. */
    int (*start_construct)(weir_pool *pool, void *object, void *context);
    size_t max_constructing; /* constructions at once; 0: no limit */
    /* After a construction fails, the pool pauses before each further attempt. The pause starts at
     * this, and doubles until one succeeds. 0: no pause with `construct`, and 10 ms with
     * `start_construct`, whose pause is never under 0.1 ms. */
    int64_t backoff_ns;
    int64_t max_backoff_ns; /* the longest pause; 0: a second, or `backoff_ns` if that is more */
    size_t max_waiters;     /* with so many, a call that would wait fails at once; 0: no limit */

    size_t leak_sample;    /* record who made one acquire in this many; 0: none */
    int64_t leak_after_ns; /* weir_maintain() reports, once, an object that is held this long */
    /* For each report of a recorded object. By default its message goes to stderr. */
    void (*on_leak)(const weir_leak *leak, void *context);

    /* For a profiler. They run after every acquire, and before an object in use is released,
     * discarded or destroyed. `name` is the very pointer that this config has, as Tracy needs. */
    void (*on_acquire)(void *object, size_t size, const char *name, void *context);
    void (*on_release)(void *object, const char *name, void *context);
    /* Copied. It supplies the bookkeeping, and the objects unless `memory` is set. The pool gives
     * the objects' memory back only when it is destroyed. */
    const weir_allocator *allocator;

    weir_group *group; /* whose limit holds as well as `capacity`: see <weir/group.h> */
    /* weir_maintain() runs `validate` on a free object each time that it has been idle this long,
     * and replaces dead ones up to `min_idle`. */
    int64_t keepalive_ns;

    /* Runs after `reset`, for work that ends later, and must not block. It returns 0, and then
     * weir_reset_done() must follow, or else an error, which discards the object. It needs
     * `construct` or `start_construct`. */
    int (*start_reset)(weir_pool *pool, void *object, void *context);

    /* If not 0, the same calls in the same order give the same indices, handles and walks, in every
     * run and on any machine. A pool with another name still gets other handles. So that nothing
     * else decides the order, the pool has no caches, as with WEIR_NO_CACHE. */
    uint64_t handle_seed;
} weir_config;

/** A pool's counters. Those from `grows` to `waits_refused` only rise. */
typedef struct weir_stats {
    const char *name;            /* valid until the pool is destroyed */
    uint64_t capacity;           /* 0: no limit */
    uint64_t built;              /* objects that exist */
    uint64_t peak_built;         /* the most that ever did */
    uint64_t in_use;             /* as weir_in_use() */
    uint64_t waiters;            /* waiting now */
    uint64_t bytes_committed;    /* memory that holds objects, or has not been given back since */
    uint64_t grows;              /* times that the pool ran short and built more */
    uint64_t drains;             /* times that every cache was closed and emptied */
    uint64_t exhausted;          /* acquires that found too few, whether or not they then waited */
    uint64_t waits;              /* waits begun; an unfit object or lost room starts another */
    uint64_t wait_ns;            /* the length of all finished waits */
    uint64_t timeouts;           /* waits that ran out */
    uint64_t construct_failures; /* calls of `construct` that failed */
    uint64_t discarded;          /* objects, by weir_discard() or `reset` */
    uint64_t trimmed;            /* objects, by a trim, a lower capacity or `max_idle_ns` */
    uint64_t misuses;            /* calls refused */
    uint64_t retired;            /* objects, by their age or weir_retire_all() */
    uint64_t invalid;            /* objects, by `validate` */
    uint64_t waits_refused;      /* by `max_waiters` */
    uint64_t constructing;       /* constructions in progress now */
    int64_t construct_error;     /* of the last construction to end; 0 if it succeeded */
} weir_stats;

/**
 * A request for an object, to be answered later. Zero it before its first use, and keep it in
 * place until `ready` has started or weir_waiter_cancel() has returned true. The library does not
 * touch it after that, but for EAGAIN below. Its next request may be to any pool, account or heap.
 *
 * `ready` runs once, outside every lock, usually on the thread that released the object, and
 * perhaps before weir_acquire_async() returns. It may acquire and release, but must not switch
 * fibers. Nor must the `validate`, `destruct` and `on_acquire` that run on its way.
 *
 * It gets an object and 0, or NULL and an error: ECANCELED after weir_shutdown(), ENOMEM, EAGAIN,
 * or with WEIR_FAIL_FAST that of a construction. After a cancel that came too late, it may also get
 * any error of the request, or ETIMEDOUT if the object or room that was meant for it is gone.
 *
 * EAGAIN means that the pool has room to construct an object. It keeps that room for this waiter,
 * and counts it as an object in use. So the caller must ask again or cancel, and keep the waiter in
 * place until then.
 */
typedef struct weir_waiter {
    void (*ready)(struct weir_waiter *waiter, void *object, int error);
    void *context;
    uint64_t private_[28];
} weir_waiter;

/** A position in a walk over the objects in use. */
typedef struct weir_iter {
    uintptr_t private_[10];
} weir_iter;

/** Names one use of one object, from its acquire to its release. 0 is no object. */
typedef uint64_t weir_handle;

/**
 * Says what is wrong with a config.
 *
 * @return NULL if it is valid, or a static message that names the field and its limit.
 */
WEIR_API_ const char *weir_config_error(const weir_config *config);

/**
 * Says how large `memory` must be.
 *
 * Ask in the process that creates the pool: under ASan and Valgrind, objects get red zones.
 *
 * @return The bytes that hold `capacity` objects (or else `initial`) at any address, or 0 if the
 *         config gives neither or is invalid. `memory` and `memory_size` are ignored.
 */
WEIR_API_ size_t weir_memory_needed(const weir_config *config);

/**
 * Creates a pool.
 *
 * Allocates, and builds `initial` objects.
 *
 * @return The pool, or NULL with errno set: EINVAL (weir_config_error() says why), ENOMEM, or what
 *         `construct` returned; or ENOBUFS if its group has no room for `initial`.
 */
WEIR_API_ weir_pool *weir_create(const weir_config *config);

/**
 * Makes every waiter and every later acquire fail with ECANCELED.
 *
 * Releases still work. Takes the pool's lock, and runs `ready` callbacks.
 */
WEIR_API_ void weir_shutdown(weir_pool *pool);

/**
 * Destroys a pool, its caches and all of its objects.
 *
 * Every other call on the pool must have returned: to end waits, call weir_shutdown() and join the
 * threads. A call from inside `ready` or `start_construct` may leave work to the call that ran
 * them, so that one counts too. Waiters get ECANCELED. Objects still in use are reported to
 * `on_misuse`, and destructed with the rest. NULL does nothing.
 *
 * @return How many objects were still in use.
 */
WEIR_API_ size_t weir_destroy(weir_pool *pool);

/**
 * Takes one object out of the pool.
 *
 * The object holds what its last user left in it, after `reset`, WEIR_WIPE or `prototype`.
 * May grow or drain the pool, and so lock and make system calls; never waits for a release.
 *
 * @return The object, or NULL with errno set: ENOBUFS if all `capacity` objects (under
 *         WEIR_GROW_NEVER, all that are built) were in use at some instant of the call, ENOMEM,
 *         ECANCELED if the pool is shut down, or what `construct` returned. EAGAIN means that the
 *         pool has room, but cannot build an object at once. Either `start_construct` has begun
 *         one, or `max_constructing` or a back-off forbids another attempt.
 */
WEIR_API_ void *weir_acquire(weir_pool *pool);

/**
 * Takes one object, waiting for a release if need be.
 *
 * Waiters are served oldest first. In its first millisecond at the front of the queue a thread is
 * only woken, and running threads may overtake it until it runs; after that it is handed the
 * object. The clock is monotonic, and signals do not end the wait. It is a cancellation point.
 *
 * `max_waiters` turns away only new requests. A waiter may leave the queue for a moment: to run a
 * callback, to discard a bad object that it was handed, or to use room that another then takes. It
 * gets its position back even if that passes the limit.
 *
 * The timeout covers hooks too: none is cut short, but no further object is tried after it.
 *
 * With a timeout of 0 or less this is weir_acquire(), but returns the error and does not set errno.
 * Use that form in a fiber that moves between threads.
 *
 * @return 0, or with `*out` NULL: ETIMEDOUT, ENOBUFS if `max_waiters` already wait, or an error of
 *         weir_acquire(). So a `construct` that fails for this call ends the wait. After
 *         ETIMEDOUT, `construct_error` in the stats may say why.
 */
WEIR_API_ int weir_acquire_timed(weir_pool *pool, int64_t timeout_ns, void **out);

/**
 * Takes one object now, or queues a waiter for one.
 *
 * As weir_acquire(), it never waits for a release. A queued waiter is never overtaken.
 *
 * @return 0 with the object in `*out`; EINPROGRESS if `ready` will be called; EINVAL if `ready` is
 *         NULL; EBUSY if `ready` is yet to be called for its last request; ENOBUFS if
 *         `max_waiters` already wait; or an error of weir_acquire() other than ENOBUFS and EAGAIN.
 */
WEIR_API_ int weir_acquire_async(weir_pool *pool, weir_waiter *waiter, void **out);

/**
 * Withdraws a waiter's request, and gives up any room that is kept for it. If a budget has told it
 * of room, the next waiter is told instead.
 *
 * Takes the pool's lock, and may run other waiters' `ready`. If weir_acquire_async() is running for
 * this waiter, the request goes on, and its answer comes through `ready`.
 *
 * @return true if `ready` will never run for its last request, as when that was answered at once or
 *         there was none; false if it has run or will.
 */
WEIR_API_ bool weir_waiter_cancel(weir_waiter *waiter);

/**
 * Takes `n` objects, or none.
 *
 * A request that fails never makes another acquire fail. Blocks and allocates as weir_acquire().
 *
 * @return 0, or an error of weir_acquire(). ENOBUFS means that fewer than `n` were to be had.
 */
WEIR_API_ int weir_acquire_many(weir_pool *pool, void **out, size_t n);

/**
 * Takes as many objects as there are, up to `n`.
 *
 * Blocks and allocates as weir_acquire().
 *
 * @return How many. If that is less than `n`, errno says why, as for weir_acquire().
 */
WEIR_API_ size_t weir_acquire_some(weir_pool *pool, void **out, size_t n);

/**
 * Gives an object back, from any thread.
 *
 * Lock-free, unless it serves a waiter or runs a hook. A thread's first call on a pool allocates
 * its cache. NULL does nothing.
 *
 * Two mistakes go unnoticed: two releases of one object that race, and a stale pointer to an object
 * that has been acquired again. weir_claim() rules out both. WEIR_COMPACT adds two more.
 *
 * @return 0; or, after calling `on_misuse` and changing nothing, EINVAL for a pointer that is not
 *         one of the pool's objects, or EALREADY for an object that is not in use.
 */
WEIR_API_ int weir_release(weir_pool *pool, void *object);

/**
 * Says whether weir_release() would accept an object, and changes nothing.
 *
 * For a caller that must tear the object down first. Lock-free, unless it reports a misuse.
 *
 * @return 0, or after calling `on_misuse`, an error of weir_release().
 */
WEIR_API_ int weir_check(weir_pool *pool, const void *object);

/**
 * Gives `n` objects back, going on past any that is refused.
 *
 * Blocks and allocates as weir_release().
 *
 * @return 0, or the first error of weir_release().
 */
WEIR_API_ int weir_release_many(weir_pool *pool, void *const *objects, size_t n);

/**
 * Releases every object in use, as at the end of a frame or a level.
 *
 * Objects are then handed out in the order of a new pool, lowest index first. Where a discard or a
 * trim has left gaps, free objects are exchanged for new ones that fill them, unless the pool has a
 * hook that builds or destructs objects.
 *
 * Nobody else may be using the pool. Waiters are served at the end, and none times out before
 * then. Locks and drains.
 *
 * @return How many; 0 with errno EINVAL in a pool that cannot be walked.
 */
WEIR_API_ size_t weir_release_all(weir_pool *pool);

/**
 * Destructs an object in use instead of releasing it, which makes room for another.
 *
 * Under WEIR_GROW_NEVER only weir_reserve() replaces it. Takes the pool's lock, and may run `ready`
 * callbacks. NULL does nothing.
 *
 * @return 0, or an error of weir_release().
 */
WEIR_API_ int weir_discard(weir_pool *pool, void *object);

/**
 * Builds objects and pages them in, until `total` exist.
 *
 * Works under every growth policy. Locks, allocates, and may run `ready` callbacks. If it needs
 * room that another thread's `construct` or `destruct` is using, it waits for that hook to return.
 *
 * @return 0; ENOBUFS, with nothing built, if `total` is above the capacity; ENOBUFS if its group is
 *         full and no other member has a free object; ENOMEM; ECANCELED; what `construct` returned;
 * or EBUSY if it would have to wait inside a hook, or for room that is kept for a weir_waiter.
 * Objects built before an error stay. With `start_construct` it never waits, and returns
 * EINPROGRESS if any are yet to be built.
 */
WEIR_API_ int weir_reserve(weir_pool *pool, size_t total);

/**
 * Destructs all but `keep_free` free objects, and gives their pages back to the system.
 *
 * It keeps those that were released last. It does not spare those built for `initial`; under
 * WEIR_GROW_NEVER only weir_reserve() brings them back. Other threads may go on working. Locks,
 * drains and makes system calls.
 *
 * @return How many objects it destructed.
 */
WEIR_API_ size_t weir_trim(weir_pool *pool, size_t keep_free);

/**
 * Changes the capacity.
 *
 * 0 lifts the limit, or raises it to what the caller's memory holds. Lowering it trims; raising it
 * serves waiters. Caches stay sized for the first capacity. An object that an overlapping call is
 * destructing may outlast this one. Locks, and may drain.
 *
 * @return 0; or, changing nothing, EBUSY if more than that many are in use, or EINVAL above
 *         WEIR_MAX_OBJECTS or what the caller's memory holds.
 */
WEIR_API_ int weir_set_capacity(weir_pool *pool, size_t capacity);

/**
 * Lowers the capacity even while more than that many objects are in use.
 *
 * Free objects above it are destructed now, and the rest as they are released. Until then no
 * acquire succeeds. Otherwise it is weir_set_capacity().
 *
 * @return 0; or EINVAL for a capacity of 0, or as weir_set_capacity().
 */
WEIR_API_ int weir_shrink(weir_pool *pool, size_t capacity);

/**
 * Makes sure that no object that exists now, or is being constructed, is handed out again.
 *
 * For after a fail-over, or in the child of a fork. Free objects are destructed now, and the rest
 * as they are released; until the last has gone, every acquire and release is a call. Locks,
 * drains, and may run `ready` callbacks.
 */
WEIR_API_ void weir_retire_all(weir_pool *pool);

/**
 * Ends a construction that `start_construct` began, from any thread or from that hook itself.
 *
 * With an `error` of 0 the object joins the pool, and goes to the oldest waiter if there is one.
 * Otherwise the pool has room again, and `destruct` is not called. Takes the pool's lock, and may
 * run `ready` callbacks and `start_construct`.
 *
 * @return 0; or, changing nothing, EINVAL if that object is not being constructed. The child of a
 *         fork has given up all that were.
 */
WEIR_API_ int weir_constructed(weir_pool *pool, void *object, int error);

/**
 * Ends a reset that `start_reset` began. Until then the object counts as in use.
 *
 * With an `error` of 0 the object becomes free, and with any other it is discarded. Call it from
 * any thread, or from inside the hook. Takes the pool's lock, and may run hooks and callbacks.
 *
 * @return 0, or EINVAL if that object is not being reset.
 */
WEIR_API_ int weir_reset_done(weir_pool *pool, void *object, int error);

/**
 * Waits, after weir_shutdown(), until no object is in use or being constructed.
 *
 * weir_destroy() still needs the calls that gave them back to have returned. Drains; the wait is
 * that of weir_acquire_timed().
 *
 * @return 0; ETIMEDOUT; ENOMEM; or EINVAL if the pool has not been shut down.
 */
WEIR_API_ int weir_wait_idle(weir_pool *pool, int64_t timeout_ns);

/**
 * Does the work that has fallen due with time.
 *
 * That is ageing, building up to `min_idle`, the next attempt after a back-off, and reporting
 * leaks. One call does a bounded amount of it. Calls may overlap, and one that is held up in a hook
 * leaves the rest of the work to the others.
 *
 * NULL means every pool, buffer pool and heap. It locks, may drain, and runs hooks and callbacks.
 *
 * @return The nanoseconds until it should be called again: 0 if more is due, and at most a second.
 */
WEIR_API_ int64_t weir_maintain(weir_pool *pool);

/**
 * Reports to `on_leak` each object that `leak_sample` has recorded as held for at least `held_ns`.
 *
 * weir_destroy() does so for all that are left. Takes no lock.
 *
 * @return How many it reported.
 */
WEIR_API_ size_t weir_report_leaks(weir_pool *pool, int64_t held_ns);

/**
 * Counts the objects in use.
 *
 * Lock-free; reads every cache.
 *
 * @return The count: exact while no other call or fork is in progress, otherwise an estimate.
 */
WEIR_API_ size_t weir_in_use(const weir_pool *pool);

/**
 * Says whether a pointer is the start of one of the pool's objects, free or in use.
 *
 * Lock-free. Never reads through the pointer.
 */
WEIR_API_ bool weir_owns(const weir_pool *pool, const void *pointer);

/**
 * Gives an object's index, for parallel arrays and 32-bit references.
 *
 * It stays the same for as long as the object is built, and is below the highest capacity that the
 * pool has had. Lock-free. Never reads through the pointer.
 *
 * @return The index, or WEIR_NO_INDEX if weir_owns() would be false.
 */
WEIR_API_ uint32_t weir_index_of(const weir_pool *pool, const void *object);

/**
 * Finds the object that has an index, whether it is free or in use.
 *
 * Lock-free.
 *
 * @return The object, or NULL if there is none.
 */
WEIR_API_ void *weir_object_at(const weir_pool *pool, uint32_t index);

/** Returns the `object_size` that the pool was created with. */
WEIR_API_ size_t weir_object_size(const weir_pool *pool);

/** Returns the alignment that every object has. */
WEIR_API_ size_t weir_alignment(const weir_pool *pool);

/**
 * Reads the pool's counters.
 *
 * Takes the pool's lock briefly. Never drains, and costs the fast path nothing.
 */
WEIR_API_ void weir_get_stats(const weir_pool *pool, weir_stats *stats);

/** Returns the version of the library that is running; WEIR_VERSION is that of the header. */
WEIR_API_ const char *weir_version(void);

/**
 * Starts a walk over one of `parts` disjoint parts of the objects in use.
 *
 * Part 0 of 1 is all of them. Each part may be walked by a different thread. Lock-free.
 *
 * @return The walk. It is empty, with errno EINVAL, if `part` is not below `parts` or the pool has
 *         WEIR_UNCHECKED or WEIR_COMPACT without WEIR_TRACK_LIVE.
 */
WEIR_API_ weir_iter weir_iterate(weir_pool *pool, size_t part, size_t parts);

/**
 * Steps to the next object in use.
 *
 * Releasing during a walk is fine. Objects acquired during it may or may not be visited. The walk
 * neither pins an object nor orders other threads' writes to it. Lock-free.
 *
 * @return The object, or NULL at the end.
 */
WEIR_API_ void *weir_next(weir_iter *iter);

/**
 * Steps over the next objects in use, up to `n` of them, as weir_next() does over one.
 *
 * @return How many it stored. That is less than `n` only at the end, and the rest of `out` is then
 *         unspecified.
 */
WEIR_API_ size_t weir_next_many(weir_iter *iter, void **out, size_t n);

/**
 * Makes a handle for an object in use.
 *
 * The handle is void once the object is released or claimed, and until then every call returns the
 * same one. A void handle can match again only after the pool has made 2^51 more handles, if the
 * object's index is below 2^10; 2^45 below 2^16; 2^39 below 2^22; and otherwise 2^33. Another pool
 * all but always finds it void.
 *
 * Lock-free. It writes to the object's mark, so from the first call on, a trim leaves the pages
 * that it gives back writable, and the system still counts them towards its commit limit. That
 * does not apply with an alignment of 256 or more.
 *
 * @return The handle, or 0 with errno set: EALREADY if the object is not in use, or EINVAL for a
 *         foreign pointer or a pool with WEIR_UNCHECKED or WEIR_COMPACT.
 */
WEIR_API_ weir_handle weir_handle_of(weir_pool *pool, const void *object);

/**
 * Finds the object that a handle names.
 *
 * Does not pin it: another thread may release it at once. Nor does it order other threads' writes
 * to the object; pass the handle as you would pass the pointer. Lock-free.
 *
 * @return The object, or NULL if the handle is void.
 */
WEIR_API_ void *weir_resolve(const weir_pool *pool, weir_handle handle);

/**
 * Voids a handle and takes its object, which stays in use.
 *
 * Of several callers that race, one gets the object. A plain weir_release() takes no part in that,
 * so where another thread may claim, the object's owner must claim too before it releases. Like
 * weir_resolve(), it does not order other threads' writes to the object. Lock-free.
 *
 * @return The object, or NULL if the handle was already void.
 */
WEIR_API_ void *weir_claim(weir_pool *pool, weir_handle handle);

/**
 * Releases the object that a handle names: weir_claim() and weir_release() in one step.
 *
 * Of several callers that race, with this or with weir_claim(), one gets the object. Losing is not
 * misuse. It orders memory as weir_claim() does, and blocks and allocates as weir_release().
 *
 * @return 0; EALREADY if the handle was already void, or is 0; or EINVAL in a pool with
 *         WEIR_UNCHECKED or WEIR_COMPACT.
 */
WEIR_API_ int weir_release_handle(weir_pool *pool, weir_handle handle);

#ifdef __cplusplus
}
#endif

#include <weir/inline.h>

#endif
