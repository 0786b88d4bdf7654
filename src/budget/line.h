/* The waiting line of a budget or of an account. turns.c, offers.c, wait.c and news.c change it.
 *
 * A ticket is a number from the budget's one counter, and orders the places in a line: lower is
 * older, and 0 is none. A waiter has one in its own line, and a line has one in the line above. */
#ifndef WEIR_BUDGET_LINE_H
#define WEIR_BUDGET_LINE_H

#include "../base/tuning.h"
#include "../runtime/waiters.h"
#include "order.h"
#include <weir/account.h>

/* A blocked thread or a callback that waits for room. It is the private part of a weir_waiter. */
struct MAY_ALIAS claimant {
    struct waiter waiter;
    struct place place; /* its need is the cost */
    struct line *line;
    struct size_class *cls; /* of a thread's block; NULL for a large one */
    size_t alignment;       /* of a large one */
    uint64_t overtakes;     /* the budget's count of them when it got its ticket */
    int64_t left_at;        /* when it last left with `keeps_place` */
    uint8_t failures;       /* rises when room is kept for it in vain, and falls when it is told */
    bool keeps_place;       /* it has not had its turn, and so keeps its ticket when it leaves */
};

_Static_assert(sizeof(struct claimant) <= sizeof((weir_waiter *)0)->private_, "it must fit");

/* Room that `count` callbacks have been told of, and have not come for yet. */
struct offer {
    size_t bytes, count;
    size_t above; /* the part of `bytes` that the line above counts, as no guarantee covered it */
};

/* How strongly room is offered: see offers.c. */
enum offer_kind { NO_OFFER, SOFT, HELD, FIRM, OFFER_KINDS };

enum { MOST_FAILURES = 15 }; /* that are counted; each doubles the patience */

enum { EARLY_HEARERS = 8 };

enum { OWN_CALLBACKS, OWN_THREADS, INNER_LINES, KINDS_IN_LINE };

/* Guarded by the budget's lock. */
struct line {
    struct budget *budget;
    weir_account *account; /* NULL in the budget's own line */
    struct line *above;    /* likewise */
    struct place *queues[KINDS_IN_LINE];
    size_t waiters; /* in it and in the lines within it, whether or not those have a place in it */

    /* Its place in the line above, unless `place.need` is UNSERVABLE. */
    struct place place;
    uint64_t next_ticket; /* what a refresh gives that place; 0 draws a new one, at the back */

    struct offer offers[OFFER_KINDS]; /* to its own callbacks */
    /* The part of its room that is offered here or within: at all, at least as HELD, and as FIRM.
     * They are estimates. Too low only wakes more waiters, and too high lasts only until `due`. */
    size_t offered, held, firm;
    /* The latest of its own callbacks that have been told and surely not heard from, or NULL. They
     * may have been freed, and are only compared. `expected` counts them, and those within it. */
    const void *latest[WEIR_LEAST_EXPECTED];
    size_t expected;
    bool robbed; /* a claim has come for an offer in vain, and no FIRM one has lapsed since */

    /* Whether its callbacks come when they are told: see offers.c. The counts include those within
     * it. `spares` were told together, with no offer, while nothing was in use. */
    bool trusted;
    size_t spares, returns;
    int64_t stirred_at; /* when it last told one, or counted a spare that asked again */

    struct claimant *starved; /* for whom its room is kept, or NULL */
    size_t best_room;         /* the most that there has been since that began */
    int64_t progress_at;      /* when that last rose */
    size_t refusals;          /* since then, or since it began to hold room */
    uint64_t served;          /* requests that have taken its room while anybody waited */
    /* By a waiter's `failures`: the value of `served` from which it may keep room for that one. */
    uint64_t rest_until[MOST_FAILURES + 1];
    int64_t kept_at, rested_at; /* when it last began to keep room; when every rest is over */

    /* See is_early_hearer() in news.c. The waiters are only compared. */
    const void *heard[EARLY_HEARERS];
    uint32_t heard_news, hearers_left;

    /* While anything is offered or kept, it is in the budget's list, in order of `due`. */
    int64_t due; /* 0 if it is not */
    struct line *next_due, *previous_due;
};

#endif
