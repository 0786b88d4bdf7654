/* News that a chain may have gained space in its own blocks. A waiter needs it if it came after the
 * refusal that the waiter is for. One that is queued is told. One that asks later follows a refusal
 * on its own thread, which says when that was. */
#include "note.h"
#include "space.h"
#include "wait.h"

static SYNC_TLS struct note PER_THREAD(note_for_notify);

/* Never inlined: runtime/thread.h says why. */
NOINLINE struct note *weir__own_note(void) {
    light_fence(); /* nor may the compiler take two calls for one */
    return &this_thread(note_for_notify);
}

/* It keeps the earliest since the last notify, so one that is stale costs only a try in vain. */
void weir__space_note_refusal(const weir_account *account) {
    struct note *note = weir__own_note();
    if (note->refused != account || note->news > account->space_news)
        note->news = account->space_news;
    note->refused = account;
}

static bool news_followed_refusal(const weir_account *account) {
    struct note *note = weir__own_note();
    if (note->refused != account)
        return false;
    note->refused = NULL;
    return note->news != account->space_news;
}

/* A notify may also come from another thread, or after others. So the first few waiters hear once
 * in any case. If all did, one that is made anew for each try would spin. */
static bool is_early_hearer(weir_account *account, const void *waiter) {
    struct line *line = account->line;
    if (line->heard_news != account->space_news) {
        line->heard_news = account->space_news;
        line->hearers_left = EARLY_HEARERS;
    }
    if (!line->hearers_left)
        return false;
    for (size_t i = line->hearers_left; i < EARLY_HEARERS; i++)
        if (line->heard[i] == waiter)
            return false;
    line->heard[--line->hearers_left] = waiter;
    return true;
}

bool weir__space_hears(weir_account *account, weir_waiter *waiter, bool would_wait) {
    bool missed = news_followed_refusal(account);
    return would_wait && (is_early_hearer(account, waiter_of(waiter)) || missed);
}

/* False if it stopped after a step's worth. */
static bool tell_queued(weir_account *account) {
    struct line *line = account->line;
    for (size_t steps = WEIR_BUDGET_STEP; line && line->queues[OWN_CALLBACKS]; steps--) {
        if (!steps)
            return false;
        struct place *oldest = weir__order_find(line->queues[OWN_CALLBACKS], UNSERVABLE - 1);
        struct claimant *callback = container_of(oldest, struct claimant, place);
        is_early_hearer(account, &callback->waiter);
        callback->keeps_place = true;
        weir__waiter_answer(&callback->waiter, NULL, 0, NULL);
    }
    return true;
}

/* The callbacks run only at the end, so none can join again and be told twice. */
void weir__space_tell(struct budget *budget, weir_account *account) {
    budget_enter(budget);
    if (is_open_still(budget, account))
        account->space_news++;
    while (is_open_still(budget, account) && !tell_queued(account))
        weir__budget_pause(budget);
    budget_leave(budget);
}
