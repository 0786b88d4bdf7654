/* Hundreds of connections on a spent budget: fast, slow and stalled, over random budgets, limits,
 * guarantees and frame sizes. It runs on one thread with a clock of its own, so a seed repeats.
 *
 *   buf_simulation FIRST_SEED COUNT
 *
 * It fails if a healthy connection stops, or gets far less than its share; if one is refused within
 * its guarantee; if far more are woken than served; or if a loop spins. */
#include "simulation.h"
#include "fake_clock.h"

#define TICK_NS (MILLISECOND / 5)

enum {
    FRAMES_EACH = 6,     /* the run goes on until every healthy peer has had so many */
    MOST_TICKS = 200000, /* for that, and again to finish the frames that were begun */
};

struct world world;

/* A peer gets at least this part of an equal share. With no account, others may take its turns. */
static uint64_t least_share(void) {
    return world.form >= ACCOUNTS ? 8 : 24;
}

/* For each call that gets room. With no account, the budget knows less about who has come. */
static uint64_t most_wakes(void) {
    return world.form >= ACCOUNTS ? 2 : 5;
}

/* What is left to hand out, of the parts of a limit that may be held for long. They leave over a
 * quarter of it, and no healthy frame is larger than that. */
static struct allowance {
    size_t limit, stalled, guaranteed, half_done;
} allowances[MOST_TENANTS];

static size_t tenant_count;

static bool spend(size_t *allowance, size_t bytes) {
    bool fits = bytes <= *allowance;
    *allowance -= fits ? bytes : 0;
    return fits;
}

/* Their limits add up to more than there is. */
static void make_tenants(bool some_stall) {
    tenant_count = world.form == TENANTS ? 2 + draw(MOST_TENANTS - 1) : 1;
    size_t part = world.budget / tenant_count;
    if (world.form == TENANTS)
        CHECK((world.group = weir_account_open(world.pool, &(weir_account_config){0})));
    for (size_t i = 0; i < tenant_count; i++) {
        allowances[i] = (struct allowance){part, some_stall ? part / 4 : 0, part / 4, part / 8};
        weir_account_config config = {
            .parent = draw(3) ? NULL : world.group,
            .limit = draw(3) ? 2 * part + draw(part) : 0,
            .guaranteed = draw(2) * part / 8,
        };
        if (world.form == TENANTS)
            CHECK((world.tenants[i].account = weir_account_open(world.pool, &config)));
    }
}

/* Most are near the world's usual size, and a few are far larger. */
static size_t some_size(enum style style, size_t usual, size_t limit) {
    size_t most = style == STREAM                   ? STREAM_FRAME
                  : world.heap                      ? limit / 8
                  : style == ADD || style == CHARGE ? 4 * LARGEST
                                                    : LARGEST;
    size_t size = 1 + draw(draw(16) && usual < most ? usual : most);
    while (cost_of(BLOCK, size) > limit / 4)
        size /= 2;
    return size;
}

static void make_peer(struct peer *peer, size_t usual, unsigned slowest) {
    size_t index = draw(tenant_count);
    struct allowance *left = &allowances[index];
    bool has_account = world.form >= ACCOUNTS;
    *peer = (struct peer){
        .style = (enum style)draw(has_account  ? STYLES
                                  : world.heap ? ADD
                                               : CHARGE),
        .health = draw(16) ? HEALTHY : FICKLE,
        .tenant = &world.tenants[index],
        .config.parent = world.tenants[index].account,
        .window = 1 + draw(MOST_IN_FLIGHT),
        .pace = draw(4) ? 1 : 1 + (unsigned)draw(slowest),
        .linger = draw(4) ? 3 : 30,
    };
    peer->size = some_size(peer->style, usual, left->limit);
    size_t cost = cost_of(BLOCK, peer->size);
    if (peer->style == STREAM && spend(&left->guaranteed, STREAM_GUARANTEE)) {
        peer->config.guaranteed = STREAM_GUARANTEE;
        peer->config.limit = draw(3) * STREAM_GUARANTEE;
        peer->health = HEALTHY;
        return;
    }
    if (peer->style == STREAM || (peer->style == TWO_BLOCKS && !spend(&left->half_done, cost)))
        peer->style = BLOCK;
    if (peer->style == TWO_BLOCKS) {
        peer->health = HEALTHY;
        return;
    }
    peer->config.limit = draw(3) * cost;
    peer->config.resume_bytes = draw(2) * peer->config.limit;
    if (!draw(8) && spend(&left->stalled, peer->window * cost))
        peer->health = STALLED;
    else if (has_account && peer->health == HEALTHY && !draw(16) && spend(&left->guaranteed, cost))
        peer->config.guaranteed = cost / (1 + draw(2));
}

/* It asks for all of the budget, in one block if a heap has such. */
static void make_hopeless(struct peer *peer) {
    if (peer->health == HEALTHY && !peer->config.guaranteed && world.form != TENANTS &&
        (world.pool || world.budget > 256 * KIB)) {
        peer->health = HOPELESS;
        peer->style = world.heap ? BLOCK : world.form == ACCOUNTS ? CHARGE : ADD;
        peer->size = world.budget;
        peer->config = (weir_account_config){0};
    }
}

static void make_world(uint64_t seed) {
    world = (struct world){.seed = seed, .random = seed, .form = (enum form)(seed % FORMS)};
    world.count = 100 + draw(MOST_PEERS - 100);
    size_t usual = (size_t)SMALLEST << draw(world.form == HEAP ? 10 : 6);
    world.budget = (32 * KIB + usual * (8 + draw(64))) / LARGEST * LARGEST;
    if (world.form == HEAP)
        CHECK((world.heap = weir_heap_create(&(weir_heap_config){.budget = world.budget})));
    else
        world.pool = BUFPOOL(CLASSES(SMALLEST, 1024, 4096, LARGEST), .budget = world.budget);
    make_tenants(draw(4));
    unsigned slowest = 1U << draw(6);
    bool some_stall = false;
    for (struct peer *peer = world.peers; peer < world.peers + world.count; peer++) {
        make_peer(peer, usual, slowest);
        some_stall |= peer->health == STALLED;
        if (some_stall && !draw(2 * world.count))
            make_hopeless(peer);
        peer->tenant->rivals += peer->health == HEALTHY;
        peer_start(peer);
    }
    world.silent_to_go = draw(2) ? SIZE_MAX : 0;
}

/* Peers run in another order at each tick. False if none will do anything until it is told. */
static bool run_tick(void) {
    uint64_t wakes = world.wakes;
    bool busy = false;
    size_t first = draw(world.count), step = draw(2) ? 1 : world.count - 1;
    for (size_t i = 0; i < world.count; i++)
        busy |= peer_run(&world.peers[(first + i * step) % world.count]);
    world.tick++;
    return busy || world.wakes > wakes;
}

/* The first healthy peer that is behind, or NULL. */
static const struct peer *laggard(void) {
    for (const struct peer *peer = world.peers; peer < world.peers + world.count; peer++)
        if (peer->health == HEALTHY && (world.closing ? peer->begun : peer->frames < FRAMES_EACH))
            return peer;
    return NULL;
}

static void run_until_none_lags(void) {
    const struct peer *peer;
    for (uint64_t end = world.tick + MOST_TICKS; (peer = laggard());) {
        bool busy = run_tick();
        EXPECT(busy || !laggard(), "everything has stopped, and peer %td waits",
               peer - world.peers);
        EXPECT(world.tick < end, "peer %td makes no progress", peer - world.peers);
        if (!world.closing)
            advance_clock(TICK_NS);
    }
}

/* Its share is what each of its rivals had while it waited, in frames or in bytes. */
static void check_share(const struct peer *peer) {
    uint64_t fair = least_share() * (peer->frames + 1) * peer->tenant->rivals;
    EXPECT(fair >= peer->passed.frames ||
               fair * cost_of(peer->style, peer->size) >= peer->passed.bytes,
           "peer %td had %llu frames while each of its rivals had %llu", peer - world.peers,
           (unsigned long long)peer->frames,
           (unsigned long long)(peer->passed.frames / peer->tenant->rivals));
}

static void simulate(uint64_t seed) {
    make_world(seed);
    run_until_none_lags();
    bool some_stall = false;
    for (const struct peer *peer = world.peers; peer < world.peers + world.count; peer++) {
        some_stall |= peer->health == STALLED;
        if (peer->health == HEALTHY)
            check_share(peer);
    }
    EXPECT(world.wakes <= most_wakes() * world.gains, "%llu were woken, and %llu served",
           (unsigned long long)world.wakes, (unsigned long long)world.gains);

    /* The process falls quiet. No number of silent peers may stop the rest if all the room comes
     * back, and no single one in any case. */
    for (struct peer *peer = world.peers; peer < world.peers + world.count; peer++)
        if (peer->health == FICKLE && !peer->waiting && !peer->told)
            weir_waiter_cancel(&peer->waiter);
    world.closing = true;
    world.silent_to_go = some_stall ? 1 : SIZE_MAX;
    run_until_none_lags();

    for (struct peer *peer = world.peers; peer < world.peers + world.count; peer++)
        weir_waiter_cancel(&peer->waiter);
    for (struct peer *peer = world.peers; peer < world.peers + world.count; peer++)
        peer_stop(peer);
    for (size_t i = 0; i < tenant_count; i++)
        weir_account_close(world.tenants[i].account);
    weir_account_close(world.group);
    if (world.pool)
        destroy_bufpool(world.pool);
    CHECK(!weir_heap_destroy(world.heap));
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    uint64_t first = strtoull(argv[1], NULL, 10), count = strtoull(argv[2], NULL, 10);
    for (uint64_t seed = first; seed < first + count; seed++)
        simulate(seed);
    return 0;
}
