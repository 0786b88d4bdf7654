/* News that a chain may have gained space in its own blocks, though its account has no more room.
 *
 * Nothing says which of the account's waiters is the chain's, so all that are queued are told. The
 * news may also come between a refusal and its notify, which must then return 0. So the account
 * counts its news, and a thread that is refused notes that count for its next notify. */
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
    struct hearers *hearers = &account->line->hearers;
    if (hearers->news != account->space_news) {
        hearers->news = account->space_news;
        hearers->places_left = EARLY_HEARERS;
    }
    if (!hearers->places_left)
        return false;
    for (size_t i = hearers->places_left; i < EARLY_HEARERS; i++)
        if (hearers->waiters[i] == waiter)
            return false;
    hearers->waiters[--hearers->places_left] = waiter;
    return true;
}

bool weir__space_hears(weir_account *account, weir_waiter *waiter, bool would_wait) {
    bool missed = news_followed_refusal(account);
    return would_wait && (is_early_hearer(account, waiter_of(waiter)) || missed);
}

/* The callbacks run only at the end, so none can join again and be told twice. */
void weir__space_tell(struct budget *budget, weir_account *account) {
    budget_enter(budget);
    if (is_open_still(budget, account))
        account->space_news++;
    for (size_t told = 0; is_open_still(budget, account);) {
        struct claimant *callback = oldest_own(account->line, OWN_CALLBACKS);
        if (!callback)
            break;
        is_early_hearer(account, &callback->waiter); /* so that it does not hear again as it asks */
        callback->keeps_place = true;
        weir__waiter_answer(&callback->waiter, NULL, 0, NULL);
        if (++told % WEIR_BUDGET_STEP == 0)
            weir__budget_pause(budget);
    }
    budget_leave(budget);
}
