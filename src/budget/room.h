/* Where a budget's room comes from, and who gets it. Everything here needs the budget's lock. */
#ifndef WEIR_BUDGET_ROOM_H
#define WEIR_BUDGET_ROOM_H

#include "ledger.h"

/* Answers the waiters that can be answered. It is the budget's serve_function. */
bool weir__room_serve(struct monitor *monitor);

/* Whether the room is kept for a starved waiter. Nobody else then has any. */
bool weir__room_is_kept(const struct budget *budget);
/* Makes room for one block of `cls`, in steps, between which it drops the lock. 0, ECANCELED, or
 * ENOBUFS, after which `budget->room` is exact and a waiter may be queued. */
int weir__room_make(struct size_class *cls);
/* Builds a block in that room, for someone who is not waiting. NULL if out of memory. */
void *weir__room_use(struct size_class *cls);
/* Comes before a waiter joins one of the class's queues. */
void weir__room_expect_waiter(struct size_class *cls);
/* While anyone waits: unbuilds what has become free in a class. */
void weir__room_collect(struct size_class *cls);
/* Follows a release into a class that is kept drained. */
void weir__room_note_release(struct size_class *cls);
void weir__room_drain_all(struct budget *budget);

static inline void budget_lock(struct budget *budget) {
    weir__lock_take(&budget->monitor.lock);
}

/* It runs callbacks, and so any of the user's code. */
static inline void budget_unlock_and_serve(struct budget *budget) {
    weir__unlock_and_serve(&budget->monitor, weir__room_serve);
}

static inline void budget_let_others_in(struct budget *budget) {
    weir__let_others_in(&budget->monitor, weir__room_serve);
}

#endif
