/* One request waits as the manual says, while random calls go to its chain and to another. It must
 * never spin, and never be left waiting when it would succeed. */
#include "input.h"
#include "waiters.h"
#include <criterion/criterion.h>
#include <sys/socket.h>
#include <weir/account.h>

enum { BLOCK = 4096, STEPS = 24, RUNS = 20000 };

enum way { ADD, PREPEND, COMMIT, READ, WAYS };

static struct input input;
static weir_account *account;
static weir_chain chains[2];
static weir_buf lent;
static struct request request;
static enum way awaited_way;
static size_t awaited; /* bytes; 0 while nothing waits */
static int ends[2];
static unsigned char filler[BLOCK];

static size_t some_size(size_t most) {
    static const size_t sizes[] = {1, 10, 100, 1000, 2000, 3000, BLOCK - 100, BLOCK - 10, BLOCK};
    size_t size = sizes[input_below(&input, LENGTH(sizes))];
    return size < most ? size : most;
}

static int put_in(weir_chain *chain, enum way way, size_t n) {
    if (way == ADD || way == PREPEND)
        return (way == ADD ? weir_chain_add : weir_chain_prepend)(chain, filler, n);
    if (way == COMMIT) {
        weir_buf room;
        int error = weir_chain_reserve(chain, n, &room);
        return error ? error : weir_chain_commit(chain, &room, n);
    }
    size_t got;
    CHECK_EQ(write(ends[1], filler, n), n);
    int error = weir_chain_read(chain, ends[0], n, &got);
    CHECK_EQ(read(ends[0], filler, n - got), n - got);
    return error;
}

/* Takes room and gives it back unused, as an event loop does when nothing has arrived. */
static void idle(void) {
    weir_buf room;
    size_t how = input_below(&input, 3), got;
    if (!how)
        weir_chain_read(chains, ends[0], BLOCK, &got);
    else if (!weir_chain_reserve(chains, 1, &room) && how == 1)
        weir_chain_commit(chains, &room, 0);
    if (how)
        weir_buf_release(&room);
}

static void try_or_wait(void) {
    for (int tries = 0;; tries++) {
        CHECK(tries < 4);
        if (put_in(chains, awaited_way, awaited) != ENOBUFS) {
            awaited = 0;
            return;
        }
        request_init(&request);
        int error =
            weir_account_notify(account, awaited_way == READ ? 1 : awaited, &request.waiter);
        idle();
        if (error == EINPROGRESS && !request.answers)
            return;
    }
}

static void lend_or_take_back(void) {
    if (!lent.len)
        weir_chain_reserve(chains, some_size(BLOCK), &lent);
    else if (input_below(&input, 3))
        CHECK_EQ(weir_chain_commit(chains, &lent, some_size(lent.len)), 0);
    else
        weir_buf_release(&lent);
}

static void disturb(void) {
    size_t which = input_below(&input, 2), call = input_below(&input, 9);
    weir_chain *chain = &chains[which], *other = &chains[!which];
    size_t n = some_size(chain->len);
    const void *front;
    if (call < 2)
        put_in(chain, (enum way)input_below(&input, WAYS), some_size(BLOCK));
    else if (call < 4)
        weir_chain_consume(chain, n);
    else if (call == 4)
        CHECK_EQ(weir_chain_move(other, chain, n), 0);
    else if (call == 5)
        weir_chain_share(other, chain, input_below(&input, 2) * (chain->len - n), n);
    else if (call == 6)
        weir_chain_clear(&chains[1]);
    else if (call == 7)
        weir_chain_pullup(chain, n, &front);
    else
        lend_or_take_back();
}

static void run_once(weir_bufpool *pool) {
    size_t limit = (1 + input_below(&input, 2)) * BLOCK;
    CHECK((account = weir_account_open(pool, &(weir_account_config){.limit = limit})));
    weir_chain_init_account(&chains[0], account);
    weir_chain_init_account(&chains[1], account);
    awaited = 0;
    for (size_t steps = 1 + input_below(&input, STEPS); steps--;) {
        disturb();
        bool is_new = !awaited && !input_below(&input, 3);
        if (is_new) {
            awaited_way = (enum way)input_below(&input, WAYS);
            awaited = some_size(BLOCK);
        }
        if (is_new || (awaited && request.answers))
            try_or_wait();
    }
    if (awaited)
        CHECK(weir_waiter_cancel(&request.waiter) && put_in(chains, awaited_way, awaited));
    weir_buf_release(&lent);
    weir_chain_clear(&chains[0]);
    weir_chain_clear(&chains[1]);
    weir_account_close(account);
}

Test(reuse_model, a_refused_request_neither_spins_nor_misses_its_space, .timeout = 60) {
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
    weir_bufpool *pool = BUFPOOL(CLASSES(BLOCK));
    for (uint64_t seed = 1; seed <= RUNS; seed++) {
        uint8_t choices[16 * STEPS];
        input_from_seed(choices, sizeof choices, seed);
        input = (struct input){choices, sizeof choices};
        run_once(pool);
    }
    destroy_bufpool(pool);
}
