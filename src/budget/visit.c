/* Shows the user a budget's open accounts, one at a time and with no lock held.
 *
 * The visitor will follow an account's context to a connection that another thread may be about to
 * free. So a close waits while its account is shown on another thread. Only one thread visits at a
 * time, or two visitors that each closed the other's account would wait for each other. */
#include "../base/tuning.h"
#include "../os/annotate.h"
#include "../os/os.h"
#include "account.h"

/* Both lie on their threads' stacks, and are guarded by the budget's lock. */

struct account_visit {
    const void *thread;
    weir_account *shown;         /* or NULL; it may have been closed by this thread */
    struct account_visit *outer; /* whose visitor made this call */
    struct onlooker *onlookers;
};

/* A thread that sleeps until a visit has ended, or has moved on from `account`. */
struct onlooker {
    const weir_account *account;
    sync_cond woken;
    struct onlooker *next;
};

/* Another thread's visit that shows `account`, or any if that is NULL. */
static struct account_visit *visit_in_the_way(struct budget *budget, const weir_account *account) {
    struct account_visit *visit = budget->visit;
    if (!visit || visit->thread == weir__os_thread_self())
        return NULL;
    while (visit && account && visit->shown != account)
        visit = visit->outer;
    return visit;
}

/* The visit takes the onlooker off its list, and only then wakes it. */
static void look_on(struct budget *budget, struct account_visit *visit,
                    const weir_account *account) {
    struct onlooker self = {.account = account, .next = visit->onlookers};
    if (!sync_cond_init(&self.woken)) {
        lock_drop(&budget->arbiter.lock);
        weir__os_nap();
        weir__lock_take(&budget->arbiter.lock);
        return;
    }
    for (visit->onlookers = &self; self.next != &self;)
        weir__lock_sleep(&budget->arbiter.lock, &self.woken, INT64_MAX, sync_never_cancelled, NULL);
    sync_cond_destroy(&self.woken);
}

static void wake_onlookers(struct account_visit *visit, bool ended) {
    for (struct onlooker **at = &visit->onlookers, *each; (each = *at);) {
        if (each->account || ended) {
            *at = each->next;
            each->next = each;
            sync_signal(&each->woken);
        } else {
            at = &each->next;
        }
    }
}

void weir__accounts_await_visits(struct budget *budget, const weir_account *account) {
    for (struct account_visit *visit; (visit = visit_in_the_way(budget, account));) {
        struct os_caller caller = weir__os_enter_hook(); /* holds off cancellation */
        look_on(budget, visit, account);
        weir__os_leave_hook(caller);
    }
}

void weir__accounts_forget_visits(struct budget *budget) {
    if (visit_in_the_way(budget, NULL))
        budget->visit = NULL;
    for (struct account_visit *visit = budget->visit; visit; visit = visit->outer)
        visit->onlookers = NULL;
}

int weir__accounts_visit(struct budget *budget, int (*visitor)(weir_account *, void *context),
                         void *context) {
    struct os_caller caller = weir__os_enter_hook();
    budget_enter(budget);
    weir__accounts_await_visits(budget, NULL);
    struct account_visit visit = {.thread = weir__os_thread_self(), .outer = budget->visit};
    budget->visit = &visit;
    /* Or a visitor that opens accounts might never finish. */
    uint64_t newest = budget->accounts_opened;
    size_t passed = 0;
    int result = 0;
    for_each_account (account, iter, budget) {
        if (!account->opened || account->opened > newest) {
            if (++passed % WEIR_BUDGET_STEP == 0)
                weir__budget_pause(budget);
            continue;
        }
        visit.shown = account;
        /* Not by budget_leave(): nothing has changed, and a callback might close the account. */
        lock_drop(&budget->arbiter.lock);
        weir__defer_callbacks(false);
        weir__annotate_arguments();
        result = visitor(account, context);
        budget_enter(budget);
        visit.shown = NULL;
        wake_onlookers(&visit, false);
        if (result)
            break;
    }
    budget->visit = visit.outer;
    wake_onlookers(&visit, true);
    budget_leave(budget);
    weir__os_leave_hook(caller);
    return result;
}
