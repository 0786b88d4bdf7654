/* The upkeep's side of the seam of pool/upkeep.h, and the few of its calls that have no other home.
 */
#include "construct.h"

static void serving(weir_pool *pool) {
    weir__ordered_file(pool);
    if (in_group(pool))
        weir__group_serving(pool);
}

static void forget_age(weir_pool *pool, uint32_t index) {
    rank_of(pool, index)->number = 0;
}

static void trimming(weir_pool *pool, size_t keep_free) {
    struct upkeep *upkeep = upkeep_of(pool);
    if (keep_free < upkeep->goal)
        upkeep->goal = 0;
    upkeep->idle_lacking = min_size(upkeep->idle_lacking, keep_free);
}

static void after_fork(weir_pool *pool) {
    weir__queue_forget(&upkeep_of(pool)->promised);
    weir__abandon_constructions(pool, true);
    upkeep_of(pool)->unbegun = upkeep_of(pool)->aside = 0;
    look_abandon(pool, &upkeep_of(pool)->schedule);
}

static void closing(weir_pool *pool) {
    if (in_group(pool))
        weir__group_withdraw(pool);
    pool_lock(pool);
    weir__constructions_give_up(pool);
    unlock_and_serve(pool);
    weir_report_leaks(pool, INT64_MIN);
    weir__meter_close(pool, &upkeep_of(pool)->meter);
}

const struct upkeep_ops weir__upkeep = {
    .supply = weir__supply,
    .supply_promised = weir__supply_promised,
    .supply_ahead = weir__supply_ahead,
    .offer_room = weir__offer_room,
    .serving = serving,
    .take = weir__ordered_take,
    .forget_age = forget_age,
    .allowance = weir__group_spare,
    .closed = weir__group_leave,
    .promised = weir__count_promised,
    .served = weir__served,
    .built = weir__note_built,
    .destructing = weir__note_destructing,
    .trimming = trimming,
    .judge_load = weir__judge_load,
    .after_fork = after_fork,
    .closing = closing,
};
