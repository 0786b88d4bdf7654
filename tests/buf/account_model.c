/* The model predicts every result exactly: who refuses a request, and when each waiter is told. For
 * that, a waiter that is told declines its room, and none stays for long enough to be starved.
 * lines/ has the tests of those two. */
#include "account_model.h"

#include "buffers.h"
#include "input.h"
#include <weir/account.h>

enum { NODES = 12, HELD = 40, WAITERS = 10, UNIT = 64, BUDGET = NODES, ALLOWED = -1 };

static const size_t classes[] = {UNIT, 2 * UNIT, 5 * UNIT};

/* The last node stands for the budget. A parent comes before its children. */
struct node {
    weir_account *account;
    bool open;
    int parent;
    size_t limit, guaranteed, charged, blocks, peak;
};

struct model {
    struct input input;
    weir_bufpool *pool;
    struct node nodes[NODES + 1];
    size_t adoptions;

    struct {
        weir_buf buf;
        int owner;
    } held[HELD];

    struct {
        struct request request;
        int owner;
        size_t cost;   /* 0 unless it waits */
        int overtaken; /* at most so often */
    } waiting[WAITERS];
};

static size_t larger(size_t a, size_t b) {
    return a > b ? a : b;
}

static size_t used(const struct model *model, int index) {
    size_t sum = model->nodes[index].charged + model->nodes[index].blocks;
    for (int i = 0; i < NODES; i++)
        if (model->nodes[i].account && model->nodes[i].parent == index)
            sum += larger(used(model, i), model->nodes[i].guaranteed);
    return sum;
}

static size_t promised(const struct model *model, int index) {
    size_t sum = 0;
    for (int i = 0; i < NODES; i++)
        if (model->nodes[i].account && model->nodes[i].parent == index)
            sum += promised(model, i);
    return larger(sum, model->nodes[index].guaranteed);
}

/* The first node, from `index` upwards, that would grow past its limit. */
static int refuser(struct model *model, int index, size_t bytes) {
    for (int i = index;; i = model->nodes[i].parent) {
        size_t before = used(model, i);
        model->nodes[index].charged += bytes;
        size_t after = used(model, i);
        model->nodes[index].charged -= bytes;
        if (after > before && after > model->nodes[i].limit)
            return i;
        if (i == BUDGET)
            return ALLOWED;
    }
}

static void check_result(struct model *model, int index, int error, int expected_refuser) {
    CHECK_EQ(error, expected_refuser == ALLOWED ? 0 : ENOBUFS);
    if (error && index != BUDGET)
        CHECK(weir_account_refused_by(model->nodes[index].account) ==
              model->nodes[expected_refuser].account);
}

static size_t choose(struct model *model, size_t bound) {
    return input_below(&model->input, bound);
}

/* An open account, or else the budget. */
static int some_payer(struct model *model) {
    int index = (int)choose(model, NODES + 1);
    return model->nodes[index].open ? index : BUDGET;
}

static size_t some_bytes(struct model *model) {
    return choose(model, 3) ? choose(model, 12) * UNIT : choose(model, 12 * UNIT);
}

static size_t some_limit(struct model *model) {
    size_t bytes = 2 * some_bytes(model);
    return bytes && choose(model, 3) ? bytes : SIZE_MAX;
}

static size_t some_budget(struct model *model) {
    return choose(model, 8) ? (5 + choose(model, 60)) * UNIT : SIZE_MAX;
}

static void open_account(struct model *model, int parent) {
    int index = parent == BUDGET ? 0 : parent + 1, depth = 1;
    while (index < NODES && model->nodes[index].account)
        index++;
    if (index == NODES)
        return;
    for (int i = parent; i != BUDGET; i = model->nodes[i].parent)
        depth++;
    struct node node = {.open = true, .parent = parent, .limit = some_limit(model)};
    node.guaranteed = choose(model, 2) * some_bytes(model);
    int expected = node.guaranteed > node.limit || depth > 8            ? EINVAL
                   : refuser(model, parent, node.guaranteed) == ALLOWED ? 0
                                                                        : ENOBUFS;
    errno = 0;
    node.account =
        weir_account_open(model->pool, &(weir_account_config){
                                           .name = index % 2 ? "named" : NULL,
                                           .parent = model->nodes[parent].account,
                                           .limit = node.limit + (node.limit == SIZE_MAX),
                                           .guaranteed = node.guaranteed,
                                       });
    CHECK(errno == expected && !node.account == !!expected);
    if (node.account)
        model->nodes[index] = node;
}

static void close_account(struct model *model, int index) {
    struct node *node = &model->nodes[index];
    weir_account_close(node->account);
    node->open = false;
    node->guaranteed = node->charged = 0;
}

static void acquire_or_release(struct model *model, int payer) {
    size_t slot = choose(model, HELD), cost = classes[choose(model, LENGTH(classes))];
    weir_buf *buf = &model->held[slot].buf;
    if (buf->data) {
        model->nodes[model->held[slot].owner].blocks -= buf->len;
        weir_buf_release(buf);
        return;
    }
    int error = payer == BUDGET ? weir_buf_acquire(model->pool, cost, buf)
                                : weir_account_acquire(model->nodes[payer].account, cost, buf);
    check_result(model, payer, error, refuser(model, payer, cost));
    model->nodes[payer].blocks += buf->len;
    model->held[slot].owner = payer;
}

static void adopt(struct model *model, int index) {
    size_t slot = choose(model, HELD), cost = model->held[slot].buf.len;
    int *owner = &model->held[slot].owner;
    int error = weir_account_adopt(model->nodes[index].account, &model->held[slot].buf);
    if (!cost || *owner == index) {
        CHECK_EQ(error, cost ? 0 : EINVAL);
        return;
    }
    size_t before = used(model, BUDGET);
    model->nodes[*owner].blocks -= cost;
    int expected = refuser(model, index, cost);
    model->nodes[index].blocks += cost;
    check_result(model, index, error,
                 expected == BUDGET && used(model, BUDGET) <= before ? ALLOWED : expected);
    model->nodes[index].blocks -= cost;
    model->adoptions += !error;
    *owner = error ? *owner : index;
    model->nodes[*owner].blocks += cost;
}

static void charge_or_uncharge(struct model *model, int index) {
    struct node *node = &model->nodes[index];
    size_t bytes = some_bytes(model);
    if (choose(model, 2)) {
        int error = weir_account_charge(node->account, bytes);
        check_result(model, index, error, refuser(model, index, bytes));
        node->charged += error ? 0 : bytes;
        return;
    }
    bytes = choose(model, 2) ? bytes : node->charged;
    CHECK_EQ(weir_account_uncharge(node->account, bytes), bytes > node->charged ? EINVAL : 0);
    node->charged -= bytes > node->charged ? 0 : bytes;
}

static void set_limit(struct model *model, int index) {
    struct node *node = &model->nodes[index];
    size_t limit = index == BUDGET ? some_budget(model) : some_limit(model);
    int error = index == BUDGET
                    ? weir_bufpool_set_budget(model->pool, limit + (limit == SIZE_MAX))
                    : weir_account_set_limit(node->account, limit + (limit == SIZE_MAX));
    CHECK_EQ(error, limit < promised(model, index) ? EBUSY : 0);
    node->limit = error ? node->limit : limit;
}

static void notify_or_cancel(struct model *model, int payer) {
    size_t slot = choose(model, WAITERS), cost = classes[choose(model, LENGTH(classes))];
    struct request *request = &model->waiting[slot].request;
    if (model->waiting[slot].cost) {
        CHECK(weir_waiter_cancel(&request->waiter));
        model->waiting[slot].cost = 0;
        return;
    }
    request_init(request);
    model->waiting[slot].overtaken = 0;
    int error = payer == BUDGET
                    ? weir_bufpool_notify(model->pool, cost, &request->waiter)
                    : weir_account_notify(model->nodes[payer].account, cost, &request->waiter);
    CHECK(!error || error == EINPROGRESS);
    check_result(model, payer, error ? ENOBUFS : 0, refuser(model, payer, cost));
    model->waiting[slot].owner = payer;
    model->waiting[slot].cost = error ? cost : 0;
}

static void leave_no_offer(struct model *model) {
    for (size_t round = 0; round < WAITERS; round++)
        for (size_t i = 0; i < WAITERS; i++)
            if (model->waiting[i].request.answers)
                CHECK(!weir_waiter_cancel(&model->waiting[i].request.waiter));
}

/* Follows a call that took room. A waiter may be overtaken in each line above it. */
static void leave_nobody_starved(struct model *model) {
    for (size_t i = 0; i < WAITERS; i++) {
        int lines = 1;
        for (int j = model->waiting[i].owner; model->waiting[i].cost && j != BUDGET; lines++)
            j = model->nodes[j].parent;
        if (model->waiting[i].cost && (model->waiting[i].overtaken += lines) + lines >= 16) {
            CHECK(weir_waiter_cancel(&model->waiting[i].request.waiter));
            model->waiting[i].cost = 0;
        }
    }
}

static size_t check_waiters(struct model *model) {
    size_t count = 0;
    for (size_t i = 0; i < WAITERS; i++) {
        int owner = model->waiting[i].owner;
        if (!model->waiting[i].cost)
            continue;
        bool closed = owner != BUDGET && !model->nodes[owner].open;
        bool due = closed || refuser(model, owner, model->waiting[i].cost) == ALLOWED;
        CHECK_EQ(model->waiting[i].request.answers, due);
        CHECK_EQ(model->waiting[i].request.error, closed ? ECANCELED : 0);
        model->waiting[i].cost *= !due;
        count += !due;
    }
    return count;
}

static size_t forget_closed_accounts(struct model *model) {
    size_t count = 0;
    for (int index = NODES; index--;) {
        bool lives = model->nodes[index].open || model->nodes[index].blocks;
        for (int i = index + 1; i < NODES; i++)
            lives |= model->nodes[i].account && model->nodes[i].parent == index;
        model->nodes[index].account = lives ? model->nodes[index].account : NULL;
        count += lives;
    }
    return count;
}

static void check_counts(struct model *model, size_t accounts, size_t waiters) {
    weir_bufpool_stats stats = bytes_of(model->pool);
    size_t blocks = 0;
    for (int i = 0; i <= NODES; i++)
        blocks += model->nodes[i].blocks;
    CHECK_EQ(stats.bytes_in_use, used(model, BUDGET));
    CHECK_EQ(stats.bytes_reserved, stats.bytes_in_use - blocks);
    CHECK(stats.bytes_built + stats.bytes_reserved <=
          larger(model->nodes[BUDGET].limit, stats.bytes_in_use));
    CHECK(stats.accounts == accounts && stats.waiters == waiters);
    for (int i = 0; i < NODES; i++) {
        weir_account_stats own;
        if (model->nodes[i].open) {
            weir_account_get_stats(model->nodes[i].account, &own);
            CHECK_EQ(own.bytes_in_use, used(model, i));
            CHECK_EQ(own.peak_bytes, model->nodes[i].peak);
            CHECK_EQ(own.bytes_charged, model->nodes[i].charged);
        }
    }
}

static void make_a_call(struct model *model) {
    int payer = some_payer(model);
    size_t choice = choose(model, 32);
    if (choice < 3)
        open_account(model, payer);
    else if (choice < 8)
        notify_or_cancel(model, payer);
    else if (choice == 8)
        set_limit(model, payer);
    else if (choice == 9 && !choose(model, 8))
        weir_bufpool_trim(model->pool, some_bytes(model));
    else if (choice > 16 || payer == BUDGET)
        acquire_or_release(model, payer);
    else if (choice < 11)
        close_account(model, payer);
    else if (choice < 14)
        adopt(model, payer);
    else
        charge_or_uncharge(model, payer);
}

static size_t taken(const struct model *model) {
    size_t sum = model->adoptions;
    for (int i = 0; i <= NODES; i++)
        sum += model->nodes[i].blocks + model->nodes[i].charged + model->nodes[i].guaranteed;
    return sum;
}

void account_model_run(const uint8_t *data, size_t size) {
    struct model model = {.input = {data, size}};
    size_t budget = model.nodes[BUDGET].limit = some_budget(&model);
    model.pool = BUFPOOL(.sizes = classes, .size_count = LENGTH(classes),
                         .budget = budget + (budget == SIZE_MAX),
                         .flags = choose(&model, 4) ? 0 : WEIR_NO_MEMBARRIER);
    while (model.input.left) {
        size_t before = taken(&model);
        make_a_call(&model);
        for (int i = 0; i < NODES; i++)
            model.nodes[i].peak = larger(model.nodes[i].peak, used(&model, i));
        leave_no_offer(&model);
        size_t waiters = check_waiters(&model), accounts = forget_closed_accounts(&model);
        if (!choose(&model, 16)) /* seldom, since it settles the families */
            check_counts(&model, accounts, waiters);
        if (taken(&model) > before)
            leave_nobody_starved(&model);
    }
    weir_bufpool_shutdown(model.pool);
    for (size_t i = 0; i < WAITERS; i++)
        CHECK(!model.waiting[i].cost || model.waiting[i].request.error == ECANCELED);
    for (size_t i = 0; i < HELD; i++)
        weir_buf_release(&model.held[i].buf);
    CHECK_EQ(weir_bufpool_destroy(model.pool), 0);
}
