/* The ledger decides whether a refusal was honest.
 *
 * A worker enters what it is about to acquire, and settles once it has released it, so `demand` is
 * never below what is in use. If demand stayed within the limit for the whole of a call, ENOBUFS
 * was false.
 *
 * It is ordered by fences on relaxed atomics, each fence pairing with the others here. That is
 * enough for the hardware, but TSan draws no happens-before edge from it, so it hides no race. */
#ifndef STRESS_LEDGER_H
#define STRESS_LEDGER_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define relaxed_load(at) atomic_load_explicit(at, memory_order_relaxed)
#define relaxed_store(at, value) atomic_store_explicit(at, value, memory_order_relaxed)
#define relaxed_add(at, value) atomic_fetch_add_explicit(at, value, memory_order_relaxed)
#define relaxed_sub(at, value) atomic_fetch_sub_explicit(at, value, memory_order_relaxed)
#define fence() atomic_thread_fence(memory_order_seq_cst)

struct ledger {
    _Atomic uint64_t word; /* low half: the demand; high half: times that it passed the limit */
    _Atomic size_t held;   /* never above what is in use */
    size_t limit;          /* in objects, or in bytes */
};

struct entry {
    size_t amount;
    uint32_t overloads; /* the high half just before */
};

static inline size_t ledger_demand(struct ledger *ledger) {
    return (uint32_t)relaxed_load(&ledger->word);
}

/* Enters `amount`. Unless `greedy`, it enters only as much as still fits, which may be nothing. */
static inline struct entry ledger_enter(struct ledger *ledger, size_t amount, bool greedy) {
    uint64_t word = relaxed_load(&ledger->word), next;
    struct entry entry;
    do {
        size_t demand = (uint32_t)word, room = demand < ledger->limit ? ledger->limit - demand : 0;
        entry = (struct entry){greedy || amount < room ? amount : room, (uint32_t)(word >> 32)};
        next = word + entry.amount + ((uint64_t)(entry.amount > room) << 32);
    } while (!atomic_compare_exchange_weak_explicit(&ledger->word, &word, next,
                                                    memory_order_relaxed, memory_order_relaxed));
    fence();
    return entry;
}

static inline void ledger_settle(struct ledger *ledger, size_t amount) {
    fence();
    relaxed_sub(&ledger->word, amount);
}

/* Whether demand has been above the limit at any time since `entry` was made. */
static inline bool ledger_overloaded(struct ledger *ledger, struct entry entry) {
    fence();
    return relaxed_load(&ledger->word) >> 32 != entry.overloads;
}

#endif
