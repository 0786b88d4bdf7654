/* Maintenance of the whole process. Members that never need any are not even looked at. */
#include "maintain.h"

#include "../pool/pool.h"

/* Among thousands of pools one is always about to be due, and every round asks them all. */
enum { REST_PER_MEMBER_NS = 10000 };

struct tour {
    struct round round;
    int64_t (*through)(struct member *, void *);
    void *context;
};

static int maintain_member(struct member *member, void *context) {
    struct tour *tour = context;
    struct round *round = &tour->round;
    int64_t next_ns =
        tour->through ? tour->through(member, tour->context) : member->maintain(member);
    if (next_ns < round->next_ns)
        round->next_ns = next_ns;
    if (round->rest_ns < MAINTAIN_AT_LEAST_EVERY_NS)
        round->rest_ns += REST_PER_MEMBER_NS;
    return 0;
}

struct round weir__maintain_all(int64_t (*through)(struct member *, void *), void *context) {
    struct tour tour = {{.next_ns = MAINTAIN_AT_LEAST_EVERY_NS}, through, context};
    weir__registry_visit(MAINTAINED, maintain_member, &tour);
    struct round round = tour.round;
    if (round.next_ns && round.next_ns < round.rest_ns)
        round.next_ns = round.rest_ns;
    return round;
}

int64_t weir_maintain(weir_pool *pool) {
    if (!pool)
        return weir__maintain_all(NULL, NULL).next_ns;
    return pool->member.maintain ? pool->member.maintain(&pool->member)
                                 : MAINTAIN_AT_LEAST_EVERY_NS;
}
