/* Callbacks that a thread puts off: while it is inside another, or a call is yet to be whole. */
#include "fixture.h"
#include <weir/account.h>

static weir_pool *inner;
static void *lent[2];
static struct request requests[2];
static size_t started;

static void release_both(weir_waiter *waiter, void *object, int error) {
    CHECK_EQ(error, 0);
    release(inner, lent[0]);
    release(inner, lent[1]);
    CHECK(!requests[0].answers && !requests[1].answers);
    CHECK(!weir_waiter_cancel(&requests[1].waiter));
    release(waiter->context, object);
}

/* Runs `ready` as the callback of a pool of its own. */
static void inside_a_callback(void (*ready)(weir_waiter *, void *, int)) {
    weir_pool *outer = CREATE(.capacity = 1);
    void *only = acquire(outer), *none;
    weir_waiter waiter = {.ready = ready, .context = outer};
    CHECK_EQ(weir_acquire_async(outer, &waiter, &none), EINPROGRESS);
    release(outer, only);
    destroy(outer);
}

Test(deferred, those_of_another_pool_run_once_the_callback_has_returned) {
    inner = CREATE(.capacity = 2);
    CHECK_EQ(weir_acquire_many(inner, lent, 2), 0);
    request_queue(&requests[0], inner);
    request_queue(&requests[1], inner);
    inside_a_callback(release_both);
    CHECK(requests[0].object == lent[0] && requests[1].object == lent[1]);
    CHECK_EQ(weir_release_all(inner), 2);
    destroy(inner);
}

static int build_at_once(weir_pool *pool, void *object, void *context) {
    (void)context;
    started++;
    return weir_constructed(pool, object, 0);
}

static void ask_then_wait(weir_waiter *waiter, void *object, int error) {
    CHECK_EQ(error, 0);
    CHECK_FAILS(weir_acquire(inner), EAGAIN);
    CHECK_EQ(started, 0);
    CHECK_EQ(weir_acquire_timed(inner, WEIR_FOREVER, lent), 0);
    release(inner, *lent);
    release(waiter->context, object);
}

Test(deferred, a_callback_that_waits_starts_the_construction_that_it_put_off) {
    inner = CREATE(.capacity = 1, .start_construct = build_at_once);
    inside_a_callback(ask_then_wait);
    CHECK_EQ(started, 1);
    destroy(inner);
}

static void ask_then_destroy(weir_waiter *waiter, void *object, int error) {
    CHECK_EQ(error, 0);
    request_queue(&requests[0], inner);
    destroy(inner);
    CHECK(started == 1 && requests[0].answers == 1);
    release(waiter->context, object);
}

static int never_end(weir_pool *pool, void *object, void *context) {
    (void)pool, (void)object, (void)context;
    started++;
    return 0;
}

Test(deferred, none_outlasts_its_pool) {
    inner = CREATE(.capacity = 1, .start_construct = never_end);
    inside_a_callback(ask_then_destroy);
    CHECK(requests[0].answers == 1 && requests[0].error == ECANCELED);
}

enum { BUDGET = 1 << 20 };

static void take_over_the_guarantee(weir_waiter *waiter, void *object, int error) {
    CHECK(!object && error == ECANCELED);
    weir_account *heir =
        weir_account_open(waiter->context, &(weir_account_config){.guaranteed = BUDGET});
    CHECK(heir);
    weir_account_close(heir);
    waiter->context = NULL;
}

/* More of them than are answered in one step. */
Test(deferred, an_accounts_waiters_hear_of_its_close_when_that_is_complete) {
    static weir_waiter waiters[1000];
    weir_bufpool *pool = weir_bufpool_create(&(weir_bufpool_config){.budget = BUDGET});
    weir_account *account =
        weir_account_open(pool, &(weir_account_config){.limit = BUDGET, .guaranteed = BUDGET});
    CHECK_EQ(weir_account_charge(account, BUDGET), 0);
    for (size_t i = 0; i < LENGTH(waiters); i++) {
        waiters[i] = (weir_waiter){.ready = take_over_the_guarantee, .context = pool};
        CHECK_EQ(weir_account_notify(account, 1, &waiters[i]), EINPROGRESS);
    }
    weir_account_close(account);
    for (size_t i = 0; i < LENGTH(waiters); i++)
        CHECK(!waiters[i].context);
    CHECK_EQ(weir_bufpool_destroy(pool), 0);
}
