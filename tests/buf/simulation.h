/* A seeded simulation of a server whose budget is spent. simulation.c makes up a world and judges
 * it, and simulation_peer.c has each connection behave as the manual says. */
#ifndef TESTS_SIMULATION_H
#define TESTS_SIMULATION_H

#include "buffers.h"
#include <weir/account.h>
#include <weir/heap.h>

enum { MOST_PEERS = 400, MOST_TENANTS = 6, MOST_IN_FLIGHT = 4, SMALLEST = 256, LARGEST = 16384 };

/* A stream's frames are at most this long. Its guarantee holds one in blocks, and a copy. */
enum { STREAM_FRAME = 1000, STREAM_GUARANTEE = 4096 };

enum form { BUFPOOL_ALONE, HEAP, ACCOUNTS, TENANTS, FORMS };

/* How a peer comes by the memory for a frame. */
enum style {
    BLOCK,      /* a buffer, or an allocation from the heap */
    TWO_BLOCKS, /* it cannot let go of the first until it has had a small one too */
    ADD,        /* weir_chain_add() */
    CHARGE,     /* weir_account_charge() */
    STREAM,     /* reads bit by bit, pulls the frame up, and moves or shares it to its output */
    STYLES
};

enum health {
    HEALTHY,
    FICKLE,   /* it often has no more use for the room that it is told of */
    STALLED,  /* it never sends what it has read */
    HOPELESS, /* its frame cannot fit beside what the stalled hold */
};

struct frame {
    weir_buf buf;
    void *memory;
    weir_chain chain;
    size_t charged;
    uint64_t sent_at; /* the tick */
};

/* What the peers of one parent have had beyond their guarantees. */
struct tally {
    uint64_t frames, bytes;
};

struct tenant {
    weir_account *account; /* NULL for the peers that have no parent */
    size_t rivals;         /* its peers that will always want more */
    struct tally had;
};

struct peer {
    enum style style;
    enum health health;
    struct tenant *tenant;
    weir_account_config config;
    size_t size;     /* of each frame */
    size_t window;   /* the most frames that it has in flight */
    unsigned pace;   /* its loop turns once in so many ticks */
    unsigned linger; /* a frame is in flight for up to so many */

    weir_waiter waiter;
    weir_account *account;
    weir_chain input;
    struct frame flight[MOST_IN_FLIGHT];
    size_t first, count;
    bool begun;     /* it has been refused for the next frame, or has part of it */
    bool has_first; /* of TWO_BLOCKS */
    bool waiting, told;
    uint64_t away_until;

    uint64_t frames;
    struct tally asked_at, passed; /* the tenant's when it last asked; its growth during waits */
};

struct world {
    uint64_t seed, random, tick;
    enum form form;
    weir_bufpool *pool;
    weir_heap *heap;
    size_t budget, count;
    weir_account *group; /* the parent of some of the tenants, or NULL */
    struct tenant tenants[MOST_TENANTS];
    struct peer peers[MOST_PEERS];
    bool closing;          /* no frame is begun any more, and the clock stands still */
    size_t silent_to_go;   /* how many more may ignore their turns without a word */
    uint64_t wakes, gains; /* callbacks, and calls that got room */
};

extern struct world world;

/* Fails, and says how to repeat the run. */
#define EXPECT(condition, ...)                                                                     \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "seed %llu, tick %llu: ", (unsigned long long)world.seed,              \
                    (unsigned long long)world.tick);                                               \
            fprintf(stderr, __VA_ARGS__);                                                          \
            fputc('\n', stderr);                                                                   \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

static inline size_t draw(size_t bound) {
    world.random = world.random * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(world.random >> 33) % bound;
}

/* What a frame takes from the budget, or in a heap, nearly. */
size_t cost_of(enum style style, size_t size);
void peer_start(struct peer *peer);
/* One tick. False if the peer can do nothing more until it is told. */
bool peer_run(struct peer *peer);
void peer_stop(struct peer *peer);

#endif
