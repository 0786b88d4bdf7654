/* No mix of waiters comes to a stop. Peers of many sizes wait in nested accounts with limits and
 * guarantees, beside room that never comes back. Whenever nothing is out, somebody must have been
 * told, and each that can fit gets an eighth of an equal share of the bytes, or more.
 *
 *   lines_mixes FIRST_SEED COUNT */
#include "world.h"

enum { COUNT = 24 };

static size_t draw(uint64_t *random, size_t bound) {
    *random = *random * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(*random >> 33) % bound;
}

static void run_mix(uint64_t seed) {
    uint64_t random = seed;
    enum place place = (enum place)(seed % PLACES);
    begin(place);
    if (place == IN_TENANT && seed % 8 > 4) /* so that both limits bind */
        CHECK_EQ(weir_bufpool_set_budget(world.pool, ROOM + 4 * BLOCK), 0);
    struct piece stalled;
    peers[COUNT].size = ROOM / 4;
    CHECK(take_piece(&peers[COUNT], &stalled));
    for (size_t i = 0; i < COUNT; i++) {
        peers[i].size = i ? (size_t)BLOCK << draw(&random, 5) : ROOM;
        if (place < IN_ACCOUNTS || !i)
            continue;
        peers[i].account = open_account((weir_account_config){
            .parent = draw(&random, 2) ? world.tenant : peers[COUNT + 1 + draw(&random, 3)].account,
            .limit = draw(&random, 3) * peers[i].size,
            .guaranteed = draw(&random, 2) * BLOCK / 2,
        });
    }
    for (size_t i = 0; i < COUNT; i++)
        read_until_refused(&peers[i]);
    for (int turn = 0; turn < 20000; turn++) {
        CHECK(world.told_count || world.first_out < world.end_out);
        release_oldest(draw(&random, 3));
        run_told(read_until_refused);
    }
    size_t bytes = 0;
    for (size_t i = 1; i < COUNT; i++)
        bytes += peers[i].served * peers[i].size;
    for (size_t i = 1; i < COUNT; i++)
        CHECK(peers[i].served * peers[i].size >= bytes / COUNT / 8);
    give_piece(&stalled);
    end();
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    uint64_t first = strtoull(argv[1], NULL, 10), count = strtoull(argv[2], NULL, 10);
    for (uint64_t seed = first; seed < first + count; seed++)
        run_mix(seed);
    return 0;
}
