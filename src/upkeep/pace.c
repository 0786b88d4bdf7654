/* How soon the next attempt to construct an object may begin.
 *
 * `max_constructing` limits how many are in progress. With `backoff_ns`, which `start_construct`
 * always has, attempts after a failure are begun one at a time, with a pause before each. The pause
 * doubles each time that one fails, up to `max_backoff_ns`, and ends when one succeeds. Without it,
 * the next attempt may begin at once. WEIR_FAIL_FAST has callers fail meanwhile, and not wait. */
#include "construct.h"

static bool below_limit(const weir_pool *pool) {
    size_t limit = pool->settings.config.max_constructing;
    return !limit || pool->ledger.held[BUILDING] + promised_room(pool) < limit;
}

bool weir__is_backing_off(const weir_pool *pool) {
    return upkeep_of(pool)->pause && weir__os_now() < upkeep_of(pool)->next_attempt;
}

bool weir__pace_allows(const weir_pool *pool) {
    return below_limit(pool) && !weir__is_backing_off(pool);
}

bool weir__may_construct(const weir_pool *pool) {
    return weir__pace_allows(pool) && (!in_group(pool) || weir__group_has_room(pool, false));
}

int64_t weir__next_attempt(const weir_pool *pool) {
    const struct upkeep *upkeep = upkeep_of(pool);
    bool paused = upkeep->pause && below_limit(pool) && weir__ledger_room(pool);
    return paused ? upkeep->next_attempt : INT64_MAX;
}

bool weir__attempt_begun(weir_pool *pool) {
    struct upkeep *upkeep = upkeep_of(pool);
    if (upkeep->pause)
        upkeep->next_attempt = weir__os_now() + upkeep->pause;
    return upkeep->pause;
}

int weir__error_for_caller(int error) {
    bool ours = error == EINPROGRESS || error == EAGAIN || error == ENOBUFS || error == ECANCELED ||
                error == UNDECIDED || error == LOOK_AGAIN;
    return ours ? EIO : error;
}

int weir__last_error(const weir_pool *pool) {
    return weir__error_for_caller((int)pool->counts.construct_error);
}

void weir__fail_waiters(weir_pool *pool, size_t more) {
    const size_t *held = pool->ledger.held;
    size_t objects =
        ledger_built(&pool->ledger) + held[BUILDING] - held[DESTRUCTING] - held[SHEDDING];
    while (pool->waiters.count > objects + more)
        weir__waiter_answer(pool->waiters.last, NULL, weir__last_error(pool), NULL);
}

void weir__attempt_ended(weir_pool *pool, bool retry, int error) {
    const weir_config *config = &pool->settings.config;
    struct upkeep *upkeep = upkeep_of(pool);
    pool->counts.construct_error = error;
    pool->counts.construct_failures += error != 0;
    upkeep->seat.fresh = !error;
    if (error && fails_fast(pool))
        weir__fail_waiters(pool, 0);
    if (!error || !config->backoff_ns) {
        upkeep->pause = 0;
        return;
    }
    /* Attempts that began together and fail together count as one. */
    if (!upkeep->pause)
        upkeep->pause = config->backoff_ns;
    else if (retry)
        upkeep->pause = earlier(2 * upkeep->pause, config->max_backoff_ns);
    upkeep->next_attempt = weir__os_now() + upkeep->pause;
}
