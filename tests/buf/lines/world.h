/* Peers that wait for room, and the loop that runs them. A case runs in all four places where one
 * can wait, on one thread, with a clock that stands still unless the case moves it. */
#ifndef TESTS_LINES_WORLD_H
#define TESTS_LINES_WORLD_H

#include "../buffers.h"
#include "cases.h"
#include "fake_clock.h"
#include <weir/account.h>
#include <weir/heap.h>
#include <weir/monitor.h>

enum { BLOCK = 1024, BLOCKS = 64, ROOM = BLOCKS * BLOCK, MOST_PEERS = 1000 };

enum place { IN_BUFPOOL, IN_HEAP, IN_ACCOUNTS, IN_TENANT, PLACES };

/* A block of either kind. */
struct piece {
    weir_buf buf;
    void *memory;
    size_t size;
};

static struct peer {
    weir_waiter waiter;
    weir_account *account;
    size_t size, served, woken;
    bool waiting;
} peers[MOST_PEERS];

/* The peers that have been told and are yet to run, and the blocks that are out, oldest first. */
static struct {
    enum place place;
    weir_bufpool *pool;
    weir_heap *heap;
    weir_account *tenant;
    struct peer *told[MOST_PEERS];
    size_t told_count, wakes;
    struct piece out[4 * BLOCKS];
    size_t first_out, end_out;
} world;

#define for_each_place(first) for (enum place place = (first); place < PLACES; place++)

static inline void wake(weir_waiter *waiter, void *object, int error) {
    struct peer *peer = waiter->context;
    CHECK(!object && (!error || error == ECANCELED) && peer->waiting);
    peer->waiting = false;
    peer->woken++;
    world.wakes++;
    world.told[world.told_count++] = peer;
}

static inline weir_account *open_account(weir_account_config config) {
    weir_account *account = weir_account_open(world.pool, &config);
    CHECK(account);
    return account;
}

static inline void begin(enum place place) {
    memset(&world, 0, sizeof world);
    world.place = place;
    if (place == IN_HEAP)
        CHECK((world.heap = weir_heap_create(&(weir_heap_config){.budget = ROOM})));
    else
        world.pool = BUFPOOL(.budget = place == IN_TENANT ? 4 * ROOM : ROOM);
    if (place == IN_TENANT)
        world.tenant = open_account((weir_account_config){.limit = ROOM});
    for (struct peer *peer = peers; peer < peers + MOST_PEERS; peer++) {
        *peer = (struct peer){.waiter = {.ready = wake, .context = peer}, .size = BLOCK};
        if (place >= IN_ACCOUNTS)
            peer->account = open_account((weir_account_config){.parent = world.tenant});
    }
}

static inline bool take_piece(struct peer *peer, struct piece *piece) {
    *piece = (struct piece){.size = peer->size};
    int error = world.heap      ? weir_alloc_timed(world.heap, peer->size, 0, &piece->memory)
                : peer->account ? weir_account_acquire(peer->account, peer->size, &piece->buf)
                                : weir_buf_acquire(world.pool, peer->size, &piece->buf);
    CHECK(!error || error == ENOBUFS);
    peer->served += !error;
    return !error;
}

static inline void give_piece(struct piece *piece) {
    if (world.heap)
        CHECK_EQ(weir_free(world.heap, piece->memory), 0);
    weir_buf_release(&piece->buf);
}

static inline bool take_one(struct peer *peer) {
    bool taken = take_piece(peer, &world.out[world.end_out % LENGTH(world.out)]);
    world.end_out += taken;
    return taken;
}

static inline void release_oldest(size_t count) {
    for (; count && world.first_out < world.end_out; count--)
        give_piece(&world.out[world.first_out++ % LENGTH(world.out)]);
}

/* False if there is room now. */
static inline bool ask(struct peer *peer) {
    peer->waiting = true;
    int error = world.heap      ? weir_heap_notify(world.heap, peer->size, &peer->waiter)
                : peer->account ? weir_account_notify(peer->account, peer->size, &peer->waiter)
                                : weir_bufpool_notify(world.pool, peer->size, &peer->waiter);
    CHECK(!error || error == EINPROGRESS);
    peer->waiting &= error != 0;
    return error;
}

/* As the manual has it: read until ENOBUFS, and then ask to be told. */
static inline void read_until_refused(struct peer *peer) {
    do
        while (take_one(peer))
            continue;
    while (!ask(peer));
}

/* One turn of an event loop. Those that are told meanwhile run in the next. */
static inline void run_told(void (*run)(struct peer *)) {
    static struct peer *turn[MOST_PEERS];
    size_t count = world.told_count;
    memcpy(turn, world.told, count * sizeof(struct peer *));
    world.told_count = 0;
    for (size_t i = 0; i < count; i++)
        run(turn[i]);
}

/* The last peer spends the room, and the first `count` wait. */
static inline void begin_spent(enum place place, size_t count) {
    begin(place);
    while (take_one(&peers[MOST_PEERS - 1]))
        continue;
    for (size_t i = 0; i < count; i++)
        CHECK(ask(&peers[i]));
}

static inline void end(void) {
    for (struct peer *peer = peers; peer < peers + MOST_PEERS; peer++)
        weir_waiter_cancel(&peer->waiter);
    release_oldest(SIZE_MAX);
    CHECK(!weir_bufpool_destroy(world.pool) && !weir_heap_destroy(world.heap));
    memset(&world, 0, sizeof world);
}

static inline void read_once(struct peer *peer) {
    while (!take_one(peer) && !ask(peer))
        continue;
}

static inline void run_until_quiet(void (*run)(struct peer *)) {
    for (int turn = 0; world.told_count; turn++) {
        CHECK(turn < 1000);
        run_told(run);
    }
}

#endif
