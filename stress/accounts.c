/* Steps through accounts on the rig's buffer pool. They share its ledger, and the tenant has one of
 * its own. Each opens a connection, so that opening and closing race with everything else. */
#include "stress.h"

#include <stdlib.h>
#include <string.h>

enum { SIZE = 256, TENANT_BLOCKS = 24, MOST_BLOCKS = 16, LARGEST_BLOCK = 4096 };

static size_t block_cost(const struct rig *rig) {
    return SIZE + rig->headroom;
}

void accounts_create(struct rig *rig) {
    rig->tenant_bytes.limit = TENANT_BLOCKS * block_cost(rig);
    rig->tenant = weir_account_open(
        rig->bufpool, &(weir_account_config){.name = "tenant", .limit = rig->tenant_bytes.limit});
    succeeds(rig->tenant ? 0 : errno, "weir_account_open");
}

/* What a connection may come to hold, entered in both ledgers. */
struct visit {
    weir_account *account;
    struct entry in_budget, in_tenant;
    size_t blocks, held;
};

/* Without an account, either may have refused. */
static void check_refusal(struct worker *worker, const struct visit *visit, int error) {
    struct rig *rig = worker->rig;
    if (visit->account ? weir_account_refused_by(visit->account) == rig->tenant
                       : ledger_overloaded(&rig->tenant_bytes, visit->in_tenant))
        refused(worker, &rig->tenant_bytes, visit->in_tenant, error);
    else
        refused(worker, &rig->bytes, visit->in_budget, error);
}

static struct visit begin_visit(struct worker *worker, bool guaranteed) {
    struct rig *rig = worker->rig;
    struct visit visit = {.blocks = 1 + below(&worker->random, MOST_BLOCKS)};
    size_t bytes = visit.blocks * block_cost(rig);
    visit.in_budget = ledger_enter(&rig->bytes, bytes, true);
    visit.in_tenant = ledger_enter(&rig->tenant_bytes, bytes, true);
    visit.account = weir_account_open(
        rig->bufpool,
        &(weir_account_config){.parent = rig->tenant, .guaranteed = guaranteed ? bytes : 0});
    if (!visit.account)
        check_refusal(worker, &visit, errno);
    return visit;
}

static int take_block(struct worker *worker, struct visit *visit) {
    weir_buf *buf = &worker->buffers[visit->held];
    int error = weir_account_acquire(visit->account, SIZE, buf);
    if (!error) {
        count_held(&worker->rig->bytes, block_cost(worker->rig));
        count_held(&worker->rig->tenant_bytes, block_cost(worker->rig));
        memcpy(buf->data, &worker->mark, sizeof worker->mark);
        visit->held++;
        worker->counts[ACQUIRED]++;
    }
    return error;
}

static void release_blocks(struct worker *worker, struct visit *visit) {
    while (visit->held) {
        weir_buf *buf = &worker->buffers[--visit->held];
        CHECK(!memcmp(buf->data, &worker->mark, sizeof worker->mark), "a block is shared");
        relaxed_sub(&worker->rig->bytes.held, block_cost(worker->rig));
        relaxed_sub(&worker->rig->tenant_bytes.held, block_cost(worker->rig));
        weir_buf_release(buf);
    }
}

/* Its blocks outlive it. */
static void end_visit(struct worker *worker, struct visit *visit) {
    weir_account_close(visit->account);
    release_blocks(worker, visit);
    ledger_settle(&worker->rig->tenant_bytes, visit->in_tenant.amount);
    ledger_settle(&worker->rig->bytes, visit->in_budget.amount);
}

static void visit_in_bursts(struct worker *worker, bool guaranteed) {
    struct visit visit = begin_visit(worker, guaranteed);
    for (size_t turns = 1 + below(&worker->random, 8); visit.account && turns--;) {
        release_blocks(worker, &visit);
        size_t charge = below(&worker->random, 2) * block_cost(worker->rig);
        int error = weir_account_charge(visit.account, charge);
        charge = error ? 0 : charge;
        while (!error && visit.held + !!charge < visit.blocks)
            error = take_block(worker, &visit);
        CHECK(!error || !guaranteed, "a guarantee was refused: %s", strerror(error));
        if (error)
            check_refusal(worker, &visit, error);
        if (one_in(&worker->random, 4))
            yield();
        succeeds(weir_account_uncharge(visit.account, charge), "weir_account_uncharge");
    }
    end_visit(worker, &visit);
}

void account_burst(struct worker *worker) {
    visit_in_bursts(worker, false);
}

void account_guarantee(struct worker *worker) {
    visit_in_bursts(worker, true);
}

/* False if it was refused. */
static bool charge_all(struct worker *worker, struct visit *visit) {
    size_t bytes = visit->in_budget.amount;
    int error = weir_account_charge(visit->account, bytes);
    if (error) {
        check_refusal(worker, visit, error);
        return false;
    }
    yield();
    succeeds(weir_account_uncharge(visit->account, bytes), "weir_account_uncharge");
    return true;
}

/* Waits for many blocks' worth at once, among others that take one at a time. It is starved, has
 * room kept, is polled and has its offers held, and often cancels in the midst of that. */
void account_wait_for_much(struct worker *worker) {
    struct visit visit = begin_visit(worker, false);
    struct request *request = &worker->requests[0];
    /* What a notify waits for is rounded up to a class. */
    struct entry rounding = ledger_enter(&worker->rig->bytes, 2 * LARGEST_BLOCK, true);
    struct entry in_tenant = ledger_enter(&worker->rig->tenant_bytes, 2 * LARGEST_BLOCK, true);
    for (bool waits = visit.account; waits && !charge_all(worker, &visit);) {
        request_arm(request);
        int error = weir_account_notify(visit.account, visit.in_budget.amount, &request->waiter);
        if (error == EINPROGRESS) {
            worker->counts[NOTIFIES]++;
            waits = request_await(request, true);
            error = waits ? request->error : 0;
        } else {
            request_disarm(request);
        }
        succeeds(error, "weir_account_notify");
    }
    end_visit(worker, &visit);
    ledger_settle(&worker->rig->tenant_bytes, in_tenant.amount);
    ledger_settle(&worker->rig->bytes, rounding.amount);
}

/* Named accounts come and go while their limits change and the metrics walk over them. */
void account_churn(struct worker *worker) {
    static const char long_name[] = "a name that is longer than a sample has room for at first";
    struct rig *rig = worker->rig;
    weir_account_config config = {.name = long_name + below(&worker->random, sizeof long_name),
                                  .parent = one_in(&worker->random, 2) ? rig->tenant : NULL,
                                  .limit = 1};
    struct visit visit = begin_visit(worker, false);
    weir_account *account = weir_account_open(rig->bufpool, &config);
    succeeds(account ? 0 : errno, "weir_account_open");
    struct request *request = &worker->requests[0];
    request_arm(request);
    CHECK(weir_account_notify(account, SIZE, &request->waiter) == EINPROGRESS,
          "a notify did not wait for a limit of one byte");
    if (one_in(&worker->random, 2))
        succeeds(weir_account_set_limit(account, 0), "weir_account_set_limit");
    weir_account_close(account);
    request_await(request, false);
    CHECK(!request->error || request->error == ECANCELED, "a close gave %s",
          strerror(request->error));
    end_visit(worker, &visit);
}

/* Only account_visit() gives a context, which is freed as soon as the close has returned. */
static int read_context(weir_account *account, void *visits) {
    const uint64_t *limit = weir_account_context(account);
    weir_account_stats stats;
    weir_account_get_stats(account, &stats);
    CHECK(stats.bytes_in_use <= stats.peak_bytes, "an account's peak is below its use");
    CHECK(!limit || *limit == stats.limit, "a visitor got another account's context");
    *(size_t *)visits += limit != NULL;
    return 0;
}

void account_visit(struct worker *worker) {
    uint64_t *limit = malloc(sizeof *limit);
    CHECK(limit, "out of memory");
    *limit = 1 + below(&worker->random, SIZE);
    weir_account *account = weir_account_open(
        worker->rig->bufpool, &(weir_account_config){.limit = (size_t)*limit, .context = limit});
    succeeds(account ? 0 : errno, "weir_account_open");
    size_t visits = 0;
    succeeds(weir_each_account(worker->rig->bufpool, read_context, &visits), "weir_each_account");
    CHECK(visits, "a visit left out an open account");
    weir_account_close(account);
    free(limit);
}

/* It holds nothing while it waits, so room always comes, and a lost callback hangs. */
void account_notify(struct worker *worker) {
    struct visit visit = begin_visit(worker, false);
    struct request *request = &worker->requests[0];
    for (int error; visit.account && (error = take_block(worker, &visit));) {
        check_refusal(worker, &visit, error);
        request_arm(request);
        error = weir_account_notify(visit.account, SIZE, &request->waiter);
        succeeds(request_finish_notify(request, error), "weir_account_notify");
    }
    end_visit(worker, &visit);
}
