/* Where a budget's room comes from, and who gets it. Everything here needs the budget's lock. */
#ifndef WEIR_BUDGET_ROOM_H
#define WEIR_BUDGET_ROOM_H

#include "ledger.h"

/* Answers the waiters that can be answered. It is the budget's serve_function. */
bool weir__room_serve(struct monitor *monitor);

/* Whether the room is kept for a starved waiter. Nobody else then has any. */
bool weir__room_is_kept(const struct budget *budget);

/* The room that someone who is not waiting may take. */
size_t weir__room_free(const struct budget *budget);
/* A free block that no waiter has a claim to, or NULL. Never drains a class that is open. */
void *weir__room_find_free(struct size_class *cls);
/* Makes what room it can for a block of `cls`, in one step and with no drain. */
void weir__room_glean(struct size_class *cls);
/* Makes `wanted` bytes of room, in steps, between which it drops the lock. `cls` is the class that
 * is short, or NULL. 0; ECANCELED; EMSGSIZE above the limit; or ENOBUFS, after which the room is
 * exact and a waiter may be queued. */
int weir__room_make(struct budget *budget, struct size_class *cls, size_t wanted);
/* Notes that someone who is not waiting takes so much of the room. */
void weir__room_overtake(struct budget *budget, size_t bytes);
/* Does that, and builds a block. A guarantee pays what `bytes` does not. NULL if out of memory. */
void *weir__room_use(struct size_class *cls, size_t bytes);
/* Comes before a waiter joins one of a class's queues, and returns the class to use for that. NULL
 * if out of memory. */
struct size_class *weir__room_expect_waiter(struct size_class *cls);
/* While the budget is short: unbuilds what has become free in a class. */
void weir__room_collect(struct size_class *cls);
/* Follows a release into a class that is kept drained. */
void weir__room_note_release(struct size_class *cls);
void weir__room_drain_all(struct budget *budget);

/* It runs callbacks, and so any of the user's code. */
static inline void budget_unlock_and_serve(struct budget *budget) {
    weir__unlock_and_serve(&budget->monitor, weir__room_serve);
}

static inline void budget_let_others_in(struct budget *budget) {
    weir__let_others_in(&budget->monitor, weir__room_serve);
}

#endif
