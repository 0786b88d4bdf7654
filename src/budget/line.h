/* The waiting line of a budget or of an account. wait.h tells the story of a wait.
 *
 * A ticket is a number from the budget's one counter, and orders the places in a line: lower is
 * older, and 0 is none. A waiter has one in its own line, and a line has one in the line above.
 * The budget's lock guards everything here. */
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

/* offers.c: room that `count` callbacks have been told of, and have not come for yet. */
struct offer {
    size_t bytes, count;
    size_t above; /* the part of `bytes` that the line above counts, as no guarantee covered it */
};

enum offer_kind { NO_OFFER, SOFT, HELD, FIRM, OFFER_KINDS };

/* silence.c: whether the callbacks that a line tells come. Counts include the lines within it. A
 * crowd is the standbys that it tells together, because nothing is in use. */
struct silence {
    /* The latest of its own callbacks that have been told and surely not heard from, or NULL. They
     * may have been freed, and are only compared. */
    const void *latest[WEIR_LEAST_EXPECTED];
    size_t expected;    /* how many of those there are; too few only wakes more waiters */
    size_t crowd;       /* how many were in the latest, or 0 */
    size_t returns;     /* claims and cancels since then that may have been theirs */
    int64_t stirred_at; /* when it last told a callback, or one of the crowd asked again */
    bool trusted;       /* the crowd came back */
};

enum { MOST_FAILURES = 15 }; /* that are counted; each doubles the patience */

/* keeping.c: room that a line keeps for a waiter whom others have overtaken too often. */
struct keeping {
    struct claimant *starved; /* that waiter, which is always queued; or NULL */
    int64_t began_at;
    size_t best_room;    /* the most that there has been since then */
    int64_t progress_at; /* when that last rose */
    size_t refusals;     /* since then, or since the latest HELD offer */
    uint64_t served;     /* requests that have taken the line's room while anybody waited */
    /* After it has kept room in vain it rests, and keeps none. For a waiter with n `failures`, that
     * is over when `served` reaches entry n; and for all, when the clock reaches `rested_at`. */
    uint64_t rest_until[MOST_FAILURES + 1];
    int64_t rested_at;
};

enum { EARLY_HEARERS = 8 };

/* news.c: the first waiters to hear of an account's latest news. They are only compared. */
struct hearers {
    const void *waiters[EARLY_HEARERS];
    uint32_t news, places_left;
};

/* challenge.c. A budget has one, for the claims that have no account. */
struct challenge {
    unsigned suspicion; /* grows when a callback that had an offer is refused */
    unsigned refusals;  /* by the challenge that is under way; 0 if none is */
    bool has_rivals;    /* two have waited at the same time; never cleared */
};

enum { OWN_CALLBACKS, OWN_THREADS, INNER_LINES, KINDS_IN_LINE };

struct line {
    struct budget *budget;
    weir_account *account;               /* NULL in the budget's own line */
    struct line *above;                  /* likewise */
    struct place *queues[KINDS_IN_LINE]; /* only the budget's own line has threads */
    size_t waiters; /* in it and in the lines within it, whether or not those have a place in it */

    /* Its place in the line above. While its own limit lets none of its waiters in, it has none,
     * and `place.need` is UNSERVABLE. */
    struct place place;
    uint64_t next_ticket; /* what a refresh gives that place; 0 draws a new one, at the back */

    struct offer offers[OFFER_KINDS]; /* to its own callbacks */
    /* The part of its room that is offered here or within: at all, at least as HELD, and as FIRM.
     * They are estimates. Too low only wakes more waiters, and too high lasts only until `due`. */
    size_t offered, held, firm;
    /* An account's request came for an offer and was refused. Its offers are then FIRM, until one
     * of those goes unused. */
    bool robbed;

    /* While it offers or keeps room, or expects a callback, it is in the budget's list of lines. */
    int64_t due; /* when weir__wait_expire() is to look at it; 0 if it is not in that list */
    struct line *next_due, *previous_due;

    struct silence silence;
    struct keeping keeping;
    struct hearers hearers;
};

#endif
