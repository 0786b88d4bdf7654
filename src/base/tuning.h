/* Numbers that decide speed and size, never correctness. The model checker makes them tiny, so that
 * a pool of six objects goes through all that a large one does. */
#ifndef WEIR_TUNING_H
#define WEIR_TUNING_H

/* One less than this many threads have caches at once. Any more go without. */
#ifndef WEIR_MAX_THREADS
#define WEIR_MAX_THREADS 4096
#endif

/* Caches reopen after this many operations without a shortage, which spreads the cost of the next
 * drain thinly however the pool is used. */
#ifndef WEIR_CALM_OPERATIONS
#define WEIR_CALM_OPERATIONS 4096
#endif

/* A budget lets others have its lock after it has unbuilt this many blocks. */
#ifndef WEIR_BUDGET_STEP
#define WEIR_BUDGET_STEP 256
#endif

/* The least that a budget's memory grows by before it looks for idle blocks to give back. */
#ifndef WEIR_IDLE_STEP
#define WEIR_IDLE_STEP ((size_t)128 << 10)
#endif

/* The mapping from which a heap's classes cut their first blocks. At most 256 KiB. */
#ifndef WEIR_STARTER_BYTES
#define WEIR_STARTER_BYTES (128 << 10)
#endif

/* A budget keeps room for its oldest waiter once this many have overtaken it, and at first gives
 * that up once it has refused as many with nothing released. */
#ifndef WEIR_MOST_OVERTAKEN
#define WEIR_MOST_OVERTAKEN 16
#endif

/* How long a budget counts on a waiter to come for its room, or on a release to add to kept room.
 */
#ifndef WEIR_PATIENCE_NS
#define WEIR_PATIENCE_NS 100000000
#endif

/* A budget's line of no more than this many waiters is told of room that is offered already. */
#ifndef WEIR_FEW_WAITERS
#define WEIR_FEW_WAITERS 2
#endif

/* While a waiter fits, a budget has at least this many callbacks told. */
#ifndef WEIR_LEAST_EXPECTED
#define WEIR_LEAST_EXPECTED 2
#endif

/* A budget challenges a request after so many callbacks with no account were told and refused. */
#ifndef WEIR_MOST_SUSPICION
#define WEIR_MOST_SUSPICION 3
#endif

/* Before a drain sleeps. An owner that is running leaves its cache well within this. */
#ifndef WEIR_DRAIN_SPINS
#define WEIR_DRAIN_SPINS 100
#endif

/* A thread that finds a lock taken looks this often before it sleeps, with so many spins before
 * each look. Most holders leave in less time than a sleep takes. */
#ifndef WEIR_LOCK_LOOKS
#define WEIR_LOCK_LOOKS 8
#define WEIR_LOCK_SPINS 16
#endif

/* Before a thread queues for an object, it looks this often, with so many spins before each look.
 * A busy pool gets more of both: see linger(). */
#ifndef WEIR_LINGER_LOOKS
#define WEIR_LINGER_LOOKS 4
#define WEIR_LINGER_SPINS 256
#endif

/* The same for the lock of a family of accounts, before a thread sleeps on the budget's. */
#ifndef WEIR_FAMILY_LOOKS
#define WEIR_FAMILY_LOOKS 16
#define WEIR_FAMILY_SPINS 64
#endif

/* How long a thread waits for a release in its own pool, before it takes room from another in its
 * group. A group's other times are multiples of this. */
#ifndef WEIR_GROUP_MOMENT_NS
#define WEIR_GROUP_MOMENT_NS 20000000
#endif

/* A long call lets others have the lock after this many objects' worth of work. */
#ifndef WEIR_STEP
#define WEIR_STEP 2048
#endif

/* So many threads have a place in each pool, where inline code finds their caches. The rest take a
 * short call. */
#ifndef WEIR_FEWEST_PLACES
#define WEIR_FEWEST_PLACES 64
#define WEIR_PLACES_PER_CPU 4
#endif

/* A bounded pool's batches start small enough for this many caches, and shrink with more. */
#ifndef WEIR_FEWEST_SHARERS
#define WEIR_FEWEST_SHARERS 8
#define WEIR_SMALLEST_SHRUNK_BATCH 4
#endif

/* A cache's window moves to another extent after this many releases outside it. */
#ifndef WEIR_STRAYS
#define WEIR_STRAYS 16
#endif

/* Up to this size, an extent may share a mapping with other pools' extents. */
#ifndef WEIR_SMALL_EXTENT_BYTES
#define WEIR_SMALL_EXTENT_BYTES ((size_t)256 << 10)
#endif

/* A heap's class shelves so many blocks in batches, which is quickest. The rest go to trays, which
 * keep them in order. A tray has at most 64 slots. */
#ifndef WEIR_SHELVED_BLOCKS
#define WEIR_SHELVED_BLOCKS 4096
#define WEIR_TRAY_SLOTS 64
#endif

/* A heap spends one more of the system's mappings on moving a large block, or on unmapping a hole,
 * only if that has so many steps of bytes, and one more for each mapping that it has already. */
#ifndef WEIR_MAPPING_STEP
#define WEIR_MAPPING_STEP ((size_t)8 << 10)
#define WEIR_FIRST_MAPPING_STEPS 32
#endif

/* The unit in which commit charge is given back. At most 512 pages. */
#ifndef WEIR_CHUNK_BYTES
#define WEIR_CHUNK_BYTES ((size_t)2 << 20)
#endif

/* How many stamps for handles a cache draws from its pool at a time. */
#ifndef WEIR_STAMPS_AT_ONCE
#define WEIR_STAMPS_AT_ONCE 1024
#endif

/* The most that is committed ahead, to save system calls when objects come one at a time. */
#ifndef WEIR_COMMIT_STEP
#define WEIR_COMMIT_STEP ((size_t)256 << 10)
#endif

/* The tables of links and marks start with 2^this entries. */
#ifndef WEIR_TABLE_FIRST_BITS
#define WEIR_TABLE_FIRST_BITS 6
#endif

#endif
