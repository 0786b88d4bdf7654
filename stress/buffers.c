/* Steps on a buffer pool: one budget over the classes, blocks that threads share, chains, and
 * waiting for room. The ledger counts bytes here. */
#include "stress.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <weir/account.h>

enum { LARGEST = 4096, BUDGET = 64 * 1024, HEADROOM = 64 };

static const size_t sizes[] = {256, 512, 1024, LARGEST};

/* Every buffer holds some stretch of this, so one that is overwritten shows it. */
static unsigned char pattern[3 * LARGEST];

/* Bytes on their way to another thread. Sender and receiver each settle `cost`. */
struct parcel {
    weir_chain chain;
    const unsigned char *bytes;
    size_t cost;
};

void buffers_create(struct rig *rig) {
    uint64_t random = 0;
    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = (unsigned char)mix(&random);
    rig->bytes.limit = BUDGET;
    rig->headroom = below(&rig->random, 2) * HEADROOM;
    rig->bufpool = weir_bufpool_create(&(weir_bufpool_config){
        .sizes = sizes,
        .size_count = LENGTH(sizes),
        .budget = BUDGET,
        .max_idle_ns = rig->config.max_idle_ns,
        .resume_bytes = below(&rig->random, 3) * LARGEST,
        .headroom = rig->headroom,
        .flags = rig->config.flags & (WEIR_WIPE | WEIR_HUGE_PAGES | WEIR_NO_MEMBARRIER),
    });
    succeeds(rig->bufpool ? 0 : errno, "weir_bufpool_create");
    accounts_create(rig);
}

static size_t cost_of(struct rig *rig, size_t size) {
    size_t i = 0;
    while (sizes[i] < size)
        i++;
    return sizes[i] + rig->headroom;
}

static size_t some_size(struct worker *worker) {
    return 1 + below(&worker->random, sizes[below(&worker->random, LENGTH(sizes))]);
}

static const unsigned char *some_bytes(struct worker *worker) {
    return pattern + below(&worker->random, LARGEST);
}

/* Enters all of `cost`, or nothing. */
static struct entry ask_bytes(struct worker *worker, size_t cost, bool greedy) {
    struct rig *rig = worker->rig;
    struct entry entry = ledger_enter(&rig->bytes, cost, greedy);
    if (entry.amount < cost) {
        ledger_settle(&rig->bytes, entry.amount);
        entry.amount = 0;
    }
    return entry;
}

/* Acquires a buffer that holds `bytes`, or settles the entry. */
static bool fill(struct worker *worker, struct entry entry, size_t size, int64_t timeout,
                 const unsigned char *bytes, weir_buf *buf) {
    struct rig *rig = worker->rig;
    if (!entry.amount)
        return false;
    int error = timeout ? weir_buf_acquire_timed(rig->bufpool, size, timeout, buf)
                        : weir_buf_acquire(rig->bufpool, size, buf);
    if (error) {
        refused(worker, &rig->bytes, entry, error);
        ledger_settle(&rig->bytes, entry.amount);
        return false;
    }
    CHECK(buf->len == size, "a buffer of %zu bytes has %zu", size, buf->len);
    CHECK(!(rig->config.flags & WEIR_WIPE) || (!buf->data[0] && !buf->data[size - 1]),
          "a buffer was not wiped");
    count_held(&rig->bytes, cost_of(rig, size));
    memcpy(buf->data, bytes, size);
    worker->counts[ACQUIRED]++;
    return true;
}

static void check_bytes(const void *found, const unsigned char *bytes, size_t n) {
    CHECK(!memcmp(found, bytes, n), "a block is shared: a buffer's bytes changed");
}

static void drop(struct rig *rig, weir_buf *buf, const unsigned char *bytes) {
    size_t cost = cost_of(rig, buf->len);
    check_bytes(buf->data, bytes, buf->len);
    relaxed_sub(&rig->bytes.held, cost);
    weir_buf_release(buf);
    ledger_settle(&rig->bytes, cost);
}

/* Mostly from one class, so that the next taker needs what lies free in another. When that fails it
 * goes on with the smallest, to leave no room at all. */
size_t take_buffers(struct worker *worker, size_t most, bool greedy) {
    size_t n = 0, usual = some_size(worker);
    bool topping_up = false;
    for (worker->bytes = some_bytes(worker); n < most;) {
        size_t size = topping_up ? *sizes : one_in(&worker->random, 8) ? some_size(worker) : usual;
        struct entry entry = ask_bytes(worker, cost_of(worker->rig, size), greedy);
        if (fill(worker, entry, size, 0, worker->bytes + n, &worker->buffers[n]))
            n++;
        else if (topping_up)
            break;
        else
            topping_up = true;
    }
    return n;
}

void give_buffers(struct worker *worker, size_t n) {
    for (size_t i = 0; i < n; i++)
        drop(worker->rig, &worker->buffers[i], worker->bytes + i);
}

void buffer_burst(struct worker *worker) {
    size_t most = 1 + below(&worker->random, MOST_BUFFERS);
    size_t n = take_buffers(worker, most, worker->rig->traits & GREEDY);
    if (!n || one_in(&worker->random, 2))
        yield();
    give_buffers(worker, n);
}

/* As hammer(), and for as long as it takes a spent budget to go back to the fast path. */
void buffer_hammer(struct worker *worker) {
    struct rig *rig = worker->rig;
    struct entry entry = ask_bytes(worker, cost_of(rig, sizeof worker->mark), false);
    for (size_t turn = 0; entry.amount && turn < 3000; turn++) {
        weir_buf buf;
        int error = weir_buf_acquire(rig->bufpool, sizeof worker->mark, &buf);
        if (error) {
            refused(worker, &rig->bytes, entry, error);
            break;
        }
        memcpy(buf.data, &worker->mark, buf.len);
        delay_stores(worker);
        check_bytes(buf.data, (const unsigned char *)&worker->mark, buf.len);
        weir_buf_release(&buf);
        worker->counts[ACQUIRED]++;
    }
    ledger_settle(&rig->bytes, entry.amount);
}

void buffer_squeeze(struct worker *worker) {
    give_buffers(worker, take_buffers(worker, MOST_BUFFERS, true));
}

static struct parcel *new_parcel(const unsigned char *bytes, size_t cost) {
    struct parcel *parcel = malloc(sizeof *parcel);
    CHECK(parcel, "out of memory");
    *parcel = (struct parcel){.bytes = bytes, .cost = cost};
    weir_chain_init(&parcel->chain, NULL);
    return parcel;
}

/* Reads a chain to its end, in pieces of any length. */
static void read_chain(struct worker *worker, weir_chain *chain, const unsigned char *bytes) {
    unsigned char found[LARGEST];
    while (chain->len) {
        size_t n = weir_chain_peek(chain, 0, found, some_size(worker));
        check_bytes(found, bytes, n);
        size_t last = n < 8 ? 0 : n - 8;
        CHECK(weir_chain_find(chain, last, bytes + last, n - last) == last, "bytes were not found");
        weir_chain_consume(chain, n);
        bytes += n;
    }
}

static void open_parcel(struct worker *worker, struct parcel *parcel) {
    read_chain(worker, &parcel->chain, parcel->bytes);
    ledger_settle(&worker->rig->bytes, parcel->cost);
    free(parcel);
}

static void send_parcel(struct worker *worker, struct parcel *parcel) {
    struct rig *rig = worker->rig;
    if (!post(&rig->parcels[below(&worker->random, LENGTH(rig->parcels))], parcel))
        open_parcel(worker, parcel);
    else if (one_in(&worker->random, 4))
        yield();
}

void buffer_receive(struct worker *worker) {
    for (size_t slot = 0; slot < LENGTH(worker->rig->parcels); slot++) {
        struct parcel *parcel = collect(&worker->rig->parcels[slot]);
        if (parcel) {
            open_parcel(worker, parcel);
            worker->counts[HANDOFFS]++;
        }
    }
}

/* Sends a slice away, and races its receiver for the last reference. */
void buffer_share(struct worker *worker) {
    struct rig *rig = worker->rig;
    size_t size = some_size(worker), cost = cost_of(rig, size);
    size_t offset = below(&worker->random, size);
    const unsigned char *bytes = some_bytes(worker);
    weir_buf buf, slice;
    if (!fill(worker, ask_bytes(worker, 2 * cost, rig->traits & GREEDY), size, 0, bytes, &buf))
        return;
    succeeds(weir_buf_slice(&buf, offset, size - offset, &slice), "weir_buf_slice");
    CHECK(!weir_buf_tailroom(&buf), "a shared block has tailroom");
    struct parcel *parcel = new_parcel(bytes + offset, cost);
    succeeds(weir_chain_append(&parcel->chain, &slice), "weir_chain_append");
    send_parcel(worker, parcel);

    /* Tailroom says that the receiver has finished, so the block is ours to write. */
    if (weir_buf_tailroom(&buf))
        memcpy(buf.data, ++bytes, size);
    drop(rig, &buf, bytes);
}

/* Adds up to LARGEST of `bytes`, by copying or in place. */
static int extend_chain(struct worker *worker, weir_chain *chain, const unsigned char *bytes) {
    size_t n = some_size(worker);
    if (one_in(&worker->random, 2))
        return weir_chain_add(chain, bytes, n);
    weir_buf room;
    int error = weir_chain_reserve(chain, n, &room);
    if (error)
        return error;
    memcpy(room.data, bytes, n);
    return weir_chain_commit(chain, &room, 1 + below(&worker->random, n));
}

/* Spoils the bytes first, so that a chain which still refers to them shows it. */
static void end_loan(void *bytes) {
    *(volatile unsigned char *)bytes ^= 0xff;
    free(bytes);
}

/* Starts a chain with blocks, or with outside memory that the last thread to let go frees. */
static int start_chain(struct worker *worker, weir_chain *chain, const unsigned char *bytes) {
    if (!one_in(&worker->random, 4))
        return extend_chain(worker, chain, bytes);
    size_t n = some_size(worker);
    void *copy = malloc(n);
    CHECK(copy, "out of memory");
    succeeds(weir_chain_wrap(chain, memcpy(copy, bytes, n), n, end_loan, copy), "weir_chain_wrap");
    return 0;
}

/* Takes some bytes off the front and puts them back, over a block that may still be shared. */
static int put_back(struct worker *worker, weir_chain *chain, const unsigned char **bytes) {
    size_t n = below(&worker->random, (chain->len < LARGEST ? chain->len : LARGEST) + 1);
    weir_chain_consume(chain, n);
    int error = weir_chain_prepend(chain, *bytes, n);
    *bytes += error ? n : 0;
    return error;
}

/* Builds a chain, sends part of it away, and goes on adding to blocks that may still be shared. */
void buffer_chain(struct worker *worker) {
    struct rig *rig = worker->rig;
    size_t cost = 6 * cost_of(rig, LARGEST); /* more than the four calls below can take */
    struct entry entry = ask_bytes(worker, 2 * cost, rig->traits & GREEDY);
    if (!entry.amount)
        return;
    const unsigned char *bytes = some_bytes(worker);
    struct parcel *parcel = new_parcel(bytes, cost);
    weir_chain chain;
    /* It is closed while the parcel's receiver may still hold its blocks. */
    weir_account *account = one_in(&worker->random, 2)
                                ? weir_account_open(rig->bufpool, &(weir_account_config){0})
                                : NULL;
    if (account)
        weir_chain_init_account(&chain, account);
    else
        weir_chain_init(&chain, rig->bufpool);
    int errors[4] = {start_chain(worker, &chain, bytes)};

    size_t n = below(&worker->random, chain.len + 1);
    if (one_in(&worker->random, 2)) {
        succeeds(weir_chain_share(&parcel->chain, &chain, 0, n), "weir_chain_share");
    } else {
        succeeds(weir_chain_move(&parcel->chain, &chain, n), "weir_chain_move");
        bytes += n;
    }
    send_parcel(worker, parcel);

    errors[1] = extend_chain(worker, &chain, bytes + chain.len);
    errors[3] = put_back(worker, &chain, &bytes);
    const void *front;
    if (chain.len && !(errors[2] = weir_chain_pullup_large(&chain, chain.len, &front)))
        check_bytes(front, bytes, chain.len);
    weir_account_close(account);
    for (size_t i = 0; i < LENGTH(errors); i++)
        if (errors[i])
            refused(worker, &rig->bytes, entry, errors[i]);
    read_chain(worker, &chain, bytes);
    ledger_settle(&rig->bytes, cost);
}

void buffer_wait(struct worker *worker) {
    struct rig *rig = worker->rig;
    size_t size = some_size(worker);
    const unsigned char *bytes = some_bytes(worker);
    struct entry entry = ledger_enter(&rig->bytes, cost_of(rig, size), true);
    weir_buf buf;
    if (fill(worker, entry, size, some_timeout(worker), bytes, &buf))
        drop(rig, &buf, bytes);
}

static weir_bufpool_stats checked_stats(struct rig *rig) {
    weir_bufpool_stats stats;
    weir_bufpool_get_stats(rig->bufpool, &stats);
    stats.bytes_built += stats.bytes_reserved;
    CHECK(stats.bytes_built <= BUDGET, "%" PRIu64 " bytes are built, above the budget of %d",
          stats.bytes_built, BUDGET);
    CHECK(stats.bytes_in_use <= stats.bytes_built ||
              (stats.waiters && stats.bytes_in_use == BUDGET),
          "%" PRIu64 " bytes are in use, of %" PRIu64 " built, and no room is kept for a waiter",
          stats.bytes_in_use, stats.bytes_built);
    return stats;
}

/* Spends the budget first. Parcels leave more than `resume_bytes` free, so room always comes. Room
 * may be kept for it until that much is free, so that is what it enters. */
void buffer_notify(struct worker *worker) {
    struct rig *rig = worker->rig;
    struct request *request = &worker->requests[0];
    size_t n = take_buffers(worker, below(&worker->random, 2) * MOST_BUFFERS, true);
    struct entry entry = ledger_enter(&rig->bytes, 2 * LARGEST, true);
    request_arm(request);
    int error = weir_bufpool_notify(rig->bufpool, some_size(worker), &request->waiter);
    give_buffers(worker, n);
    checked_stats(rig);
    error = request_finish_notify(request, error);
    weir_waiter_cancel(&request->waiter); /* passes its turn on */
    ledger_settle(&rig->bytes, entry.amount);
    fence(); /* pairs with the one in shut_down() */
    succeeds(error == ECANCELED && relaxed_load(&rig->closing) ? 0 : error, "weir_bufpool_notify");
}

void buffer_trim(struct worker *worker) {
    checked_stats(worker->rig);
    weir_bufpool_trim(worker->rig->bufpool, below(&worker->random, 3) * LARGEST);
}

/* At rest, the whole budget is to be had, and no more. */
void buffers_audit(struct worker *auditor) {
    struct rig *rig = auditor->rig;
    buffer_receive(auditor);
    weir_bufpool_stats stats = checked_stats(rig);
    CHECK(!stats.bytes_in_use && !stats.waiters,
          "%" PRIu64 " bytes in use and %" PRIu64 " waiting at rest", stats.bytes_in_use,
          stats.waiters);
    /* This fails the run at a false refusal, or at the first block above the budget. */
    give_buffers(auditor, take_buffers(auditor, MOST_BUFFERS, true));
}
