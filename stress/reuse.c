/* A chain at its account's limit, which can go on only when other threads have finished with what
 * it sent them. A wake-up that is lost hangs. */
#include "stress.h"

#include <stdlib.h>
#include <string.h>

enum { REUSED_BLOCK = 256, LAPS = 8 };

/* What was sent, until a thread has read it. Each byte is one more than the last. */
static void *_Atomic lent_parts[4];

static void read_part(weir_chain *part) {
    unsigned char bytes[REUSED_BLOCK];
    size_t n = weir_chain_peek(part, 0, bytes, sizeof bytes);
    for (size_t i = 1; i < n; i++)
        CHECK(bytes[i] == (unsigned char)(bytes[0] + i), "a chain reused bytes that were shared");
    weir_chain_clear(part);
    free(part);
}

void chain_receive(struct worker *worker) {
    for (size_t slot = 0; slot < LENGTH(lent_parts); slot++) {
        weir_chain *part = collect(&lent_parts[slot]);
        if (part) {
            read_part(part);
            worker->counts[HANDOFFS]++;
        }
    }
}

static void lend_part(struct worker *worker, weir_chain *chain, size_t n) {
    weir_chain *part = calloc(1, sizeof *part);
    CHECK(part, "out of memory");
    succeeds(weir_chain_move(part, chain, n), "weir_chain_move");
    if (!post(&lent_parts[below(&worker->random, LENGTH(lent_parts))], part))
        read_part(part);
}

/* Nobody else may be left to read the parts, so it does that itself before it sleeps. */
static void await_space(struct worker *worker, weir_account *account) {
    struct request *request = &worker->requests[0];
    request_arm(request);
    int error = weir_account_notify(account, 1, &request->waiter);
    if (error != EINPROGRESS) {
        request_disarm(request);
        succeeds(error, "weir_account_notify");
        return;
    }
    worker->counts[NOTIFIES]++;
    chain_receive(worker);
    request_await(request, false);
}

void chain_wrap_round(struct worker *worker) {
    struct rig *rig = worker->rig;
    size_t cost = REUSED_BLOCK + rig->headroom;
    weir_account *account = weir_account_open(rig->bufpool, &(weir_account_config){.limit = cost});
    succeeds(account ? 0 : errno, "weir_account_open");
    weir_chain chain;
    weir_chain_init_account(&chain, account);
    unsigned char bytes[REUSED_BLOCK], next = 0;
    for (size_t lap = 0; lap < LAPS; lap++) {
        size_t n = lap ? 1 + below(&worker->random, REUSED_BLOCK / 2 - 1) : REUSED_BLOCK;
        for (size_t i = 0; i < n; i++)
            bytes[i] = next++;
        for (int error; (error = weir_chain_add(&chain, bytes, n)); await_space(worker, account))
            CHECK(error == ENOBUFS, "weir_chain_add: %s", strerror(error));
        lend_part(worker, &chain, below(&worker->random, chain.len));
        lend_part(worker, &chain, chain.len - 1);
    }
    weir_chain_clear(&chain);
    weir_account_close(account); /* while others may be about to tell it */
    chain_receive(worker);
}

/* The list of wrapped pieces passes the account's limit, and perhaps what the budget has left. It
 * outlives the account, and whichever thread reads it gives it back. */
void chain_overdraw(struct worker *worker) {
    static const char printable[] =
        "0123456789:;<=>?@ABCDEFGHIJKLMNOPQRSTUVWXYZ[\\]^_`abcdefghijklmnopqrstuvwxyz";
    weir_account_config config = {.limit = REUSED_BLOCK};
    weir_account *tenant = weir_account_open(worker->rig->bufpool, &config);
    config.parent = tenant;
    weir_account *account = tenant ? weir_account_open(worker->rig->bufpool, &config) : NULL;
    succeeds(account ? 0 : errno, "weir_account_open");
    weir_chain *chain = malloc(sizeof *chain);
    CHECK(chain, "out of memory");
    weir_chain_init_account(chain, account);
    weir_account *hog = weir_account_open(worker->rig->bufpool, &(weir_account_config){0});
    succeeds(hog ? 0 : errno, "weir_account_open");
    for (size_t bytes = one_in(&worker->random, 2) ? 1 << 24 : 0; bytes; bytes /= 2)
        weir_account_charge(hog, bytes); /* whatever fits */
    for (size_t i = 0; i < sizeof printable - 1; i++)
        succeeds(weir_chain_wrap(chain, &printable[i], 1, NULL, NULL), "weir_chain_wrap");
    weir_account_close(hog);
    weir_account_stats stats;
    weir_account_get_stats(tenant, &stats);
    CHECK(stats.bytes_in_use > stats.limit && weir_account_charge(account, 1) == ENOBUFS,
          "a long list did not count against a limit");
    worker->counts[REFUSED]++;
    if (!post(&lent_parts[below(&worker->random, LENGTH(lent_parts))], chain))
        read_part(chain);
    weir_account_close(account);
    weir_account_close(tenant);
    chain_receive(worker);
}
