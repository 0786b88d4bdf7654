/* A budget's counts, and the only code that changes them. Everything here needs the budget's lock.
 * Whenever that is free:
 *
 *     spent             =  the sum of built * cost, + large + reserved
 *     spare             =  the sum of spare * cost
 *     a pool's objects  =  its class's built + spare
 *
 * The room is the limit less what is spent. That passes the limit only if the limit was lowered.
 *
 * A built block is free or in use. A spare one has been unbuilt: it is not charged and cannot be
 * acquired, but still has its memory, so building it again takes no more than counting. So room
 * can move from one class to another with no system call. resident.c says when that memory goes.
 *
 * A call that drops the lock midway holds no room, and no block but the one that it is to return,
 * so the child of a fork has nothing to undo. */
#ifndef WEIR_BUDGET_LEDGER_H
#define WEIR_BUDGET_LEDGER_H

#include "account.h"

static inline size_t budget_room(const struct budget *budget) {
    return excess(budget->limit, budget->spent);
}

/* What is spent above a limit that was lowered. */
static inline size_t budget_surplus(const struct budget *budget) {
    return excess(budget->spent, budget->limit);
}

static inline bool line_is_empty(const struct line *line) {
    return !line->queues[OWN_CALLBACKS] && !line->queues[OWN_THREADS] && !line->queues[INNER_LINES];
}

/* Whether every release must come to the lock, and become room: somebody waits for that, or has
 * room held or offered and must not get by with a hit, or the limit has been lowered past what is
 * in use. */
static inline bool budget_is_short(const struct budget *budget) {
    return budget->exact || !line_is_empty(&budget->line) || budget->line.held ||
           budget->line.offered || budget_surplus(budget);
}

/* Builds a block of `cls`, or else a large one, which the caller holds. NULL if out of memory. The
 * caller sees to the room. The bound refuses any block but a `guaranteed` one. */
void *weir__ledger_build(struct budget *budget, struct size_class *cls, size_t cost,
                         size_t alignment, bool guaranteed);
/* Builds free blocks for the calling thread's next requests, unless room is scarce. */
void weir__class_build_ahead(struct size_class *cls);
/* Turns a block that the caller holds into room, and leaves it spare. */
void weir__class_unbuild(struct size_class *cls, void *block);
/* The same for up to `most` free blocks that lie in the depot. Returns how many. */
size_t weir__class_unbuild_depot(struct size_class *cls, size_t most);
/* Destructs spare blocks. Their pages are then the caller's to give back. */
void weir__class_destruct_spare(struct size_class *cls, size_t n);
/* Both at once, for a block that the caller holds. False if it is not in use. */
bool weir__class_discard(struct size_class *cls, void *block);
void weir__ledger_forget_large(struct budget *budget, size_t bytes);
bool weir__ledger_balances(const struct budget *budget);

/* Makes a family's `reserved` equal to its `owed`, whether or not the budget has room. Needs the
 * family's lock too. */
void weir__share_settle(weir_account *root);
/* The same, but a budget that is not short leaves the family what it has over. */
void weir__share_balance(weir_account *root);
/* Settles the first listed family, and takes its lock to do so. */
void weir__share_settle_one(struct budget *budget);

/* A free block that no waiter has a right to, or NULL. Never drains a class that is open. If there
 * is none, it makes what room for one it can, in one step and with no drain. */
void *weir__class_find_free(struct size_class *cls);
/* Unbuilds free blocks and settles families until the room is `wanted`, or `*steps` runs out. If it
 * leaves both steps and too little room, the room is exact. `cls` is the class that is short, or
 * NULL. */
void weir__ledger_gather(struct budget *budget, struct size_class *cls, size_t wanted,
                         size_t *steps);
/* Follows a release into a class that is kept drained. */
void weir__class_note_release(struct size_class *cls);
void weir__ledger_drain_all(struct budget *budget);

#endif
