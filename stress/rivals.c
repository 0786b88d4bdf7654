/* Threads that compete for a budget of their own, and take back each block that they release. Each
 * goes on until all have been served often, so one that starves, or is never told, hangs. */
#include "stress.h"

#include <stdlib.h>
#include <string.h>

enum { RIVALS = 4, RIVAL_BLOCK = 1024, RIVAL_TURNS = 3 };

struct contest {
    weir_bufpool *pool; /* or else */
    weir_heap *heap;
    weir_account *sure; /* has a guarantee; NULL if the rivals have no accounts */
    _Atomic size_t content;
};

/* A worker of its own, so that it has its own request. */
struct rival {
    struct worker worker;
    struct contest *contest;
    weir_account *account;
    size_t size;
    weir_buf buf;
    void *memory;
};

static int rival_take(struct rival *rival, size_t size) {
    struct contest *contest = rival->contest;
    return contest->heap    ? weir_alloc_timed(contest->heap, size, 0, &rival->memory)
           : rival->account ? weir_account_acquire(rival->account, size, &rival->buf)
                            : weir_buf_acquire(contest->pool, size, &rival->buf);
}

static void rival_give(struct rival *rival) {
    if (rival->contest->heap)
        succeeds(weir_free(rival->contest->heap, rival->memory), "weir_free");
    weir_buf_release(&rival->buf);
}

static int rival_ask(struct rival *rival, weir_waiter *waiter) {
    struct contest *contest = rival->contest;
    return contest->heap    ? weir_heap_notify(contest->heap, rival->size, waiter)
           : rival->account ? weir_account_notify(rival->account, rival->size, waiter)
                            : weir_bufpool_notify(contest->pool, rival->size, waiter);
}

static void take_in_turn(struct rival *rival) {
    struct request *request = &rival->worker.requests[0];
    for (int error; (error = rival_take(rival, rival->size));) {
        CHECK(error == ENOBUFS, "a rival got %s", strerror(error));
        request_arm(request);
        if ((error = rival_ask(rival, &request->waiter)) == EINPROGRESS) {
            rival->worker.counts[NOTIFIES]++;
            request_await(request, false);
            error = request->error;
        } else {
            request_disarm(request);
        }
        succeeds(error, "a notify");
    }
}

static void compete(void *argument) {
    struct rival *rival = argument;
    struct contest *contest = rival->contest;
    for (size_t turns = 1; relaxed_load(&contest->content) < RIVALS; turns++) {
        take_in_turn(rival);
        if (turns == RIVAL_TURNS)
            relaxed_add(&contest->content, 1);
        nap(20 * MICROSECOND);
        rival_give(rival);
    }
}

static weir_account *open_for(struct contest *contest, weir_account_config config) {
    weir_account *account = weir_account_open(contest->pool, &config);
    succeeds(account ? 0 : errno, "weir_account_open");
    return account;
}

static void say_nothing(weir_waiter *waiter, void *object, int error) {
    (void)waiter, (void)object, (void)error;
}

/* The first waiter never comes for its room. */
static void spend_and_start(struct rival *rivals, weir_waiter *silent) {
    struct rival passer_by = {.contest = rivals->contest, .size = RIVAL_BLOCK};
    for (size_t i = 0; i < RIVALS; i++)
        succeeds(rival_take(&rivals[i], RIVAL_BLOCK), "the first acquire");
    CHECK(rival_ask(&passer_by, silent) == EINPROGRESS, "a notify found room in a spent budget");
    for (size_t i = 0; i < RIVALS; i++) {
        rival_give(&rivals[i]);
        rivals[i].worker.thread = start_thread(compete, &rivals[i]);
    }
}

void hold_contest(struct worker *worker) {
    struct contest contest = {0};
    size_t form = below(&worker->random, 3);
    size_t budget = (size_t)(RIVALS + 1 + (form == 2)) * RIVAL_BLOCK;
    if (form)
        contest.pool = weir_bufpool_create(&(weir_bufpool_config){.budget = budget});
    else
        contest.heap = weir_heap_create(&(weir_heap_config){.budget = budget});
    CHECK(contest.pool || contest.heap, "out of memory");
    if (form == 2)
        contest.sure = open_for(&contest, (weir_account_config){.guaranteed = RIVAL_BLOCK});
    struct rival *rivals = calloc(RIVALS + 1, sizeof *rivals), *lasting = rivals + RIVALS;
    CHECK(rivals, "out of memory");
    for (struct rival *rival = rivals; rival <= lasting; rival++) {
        rival->contest = &contest;
        rival->size = rival == rivals ? RIVALS * RIVAL_BLOCK : 2 * RIVAL_BLOCK;
        rival->account = contest.sure ? open_for(&contest, (weir_account_config){0}) : NULL;
        rival->worker.requests[0] =
            (struct request){.worker = &rival->worker, .answered = semaphore_create()};
    }
    weir_waiter silent = {.ready = say_nothing};
    succeeds(rival_take(lasting, RIVAL_BLOCK), "the first acquire");
    spend_and_start(rivals, &silent);

    for (weir_buf buf; contest.sure && relaxed_load(&contest.content) < RIVALS;
         nap(20 * MICROSECOND)) {
        succeeds(weir_account_acquire(contest.sure, RIVAL_BLOCK, &buf), "a guaranteed acquire");
        weir_buf_release(&buf);
    }
    for (struct rival *rival = rivals; rival < lasting; rival++)
        join_thread(rival->worker.thread);
    rival_give(lasting);
    for (struct rival *rival = rivals; rival <= lasting; rival++) {
        worker->counts[NOTIFIES] += rival->worker.counts[NOTIFIES];
        semaphore_destroy(rival->worker.requests[0].answered);
    }
    free(rivals);
    CHECK(!weir_bufpool_destroy(contest.pool) && !weir_heap_destroy(contest.heap), "a leak");
}
