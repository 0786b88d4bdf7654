/* A construction that ends later is a call in progress like any other, but on the heap. Its hook is
 * run as a waiter's callback is: by the thread that saw the need, once it has dropped the lock. */
#include "construct.h"

#include "../os/memory.h"
#include "../os/os.h"
#include "object.h"
#include "screen.h"

enum { MOST_STARTED_AT_ONCE = 64 }; /* each one that ends starts more */

struct construction {
    weir_waiter start;
    struct call call;
    bool retry;
    struct construction *next_spare;
};

static bool below_limit(const weir_pool *pool) {
    size_t limit = pool->settings.config.max_constructing;
    return !limit || pool->ledger.held[CONSTRUCTING] + pool->kept.count < limit;
}

bool weir__may_construct(const weir_pool *pool) {
    return below_limit(pool) && (!pool->pace.pause || weir__os_now() >= pool->pace.next_attempt);
}

int64_t weir__next_attempt(const weir_pool *pool) {
    bool paused = pool->pace.pause && below_limit(pool) && weir__ledger_room(pool);
    return paused ? pool->pace.next_attempt : INT64_MAX;
}

bool weir__attempt_begun(weir_pool *pool) {
    if (pool->pace.pause)
        pool->pace.next_attempt = weir__os_now() + pool->pace.pause;
    return pool->pace.pause;
}

void weir__attempt_ended(weir_pool *pool, bool retry, int error) {
    const weir_config *config = &pool->settings.config;
    struct pace *pace = &pool->pace;
    pool->counts.construct_error = error;
    pool->counts.construct_failures += error != 0;
    if (!error || !config->backoff_ns) {
        pace->pause = 0;
        return;
    }
    /* Attempts that began together and fail together count as one. */
    if (!pace->pause)
        pace->pause = config->backoff_ns;
    else if (retry)
        pace->pause = earlier(2 * pace->pause, config->max_backoff_ns);
    pace->next_attempt = weir__os_now() + pace->pause;
}

/* It may be reused as soon as the hook has been called. */
static void run_start_construct(weir_waiter *start, void *object, int unused) {
    weir_pool *pool = start->context;
    const weir_config *config = &pool->settings.config;
    (void)unused;
    /* From here on it is no one thread's, and so the child of any fork gives it up. */
    store_relaxed(&container_of(start, struct construction, start)->call.thread, NULL);
    weir__object_uncover(pool, object);
    int error = config->start_construct(pool, object, config->context);
    if (error)
        weir_constructed(pool, object, error);
}

static bool start_one(weir_pool *pool) {
    struct construction *construction = pool->pace.spare;
    if (!construction)
        construction = pool->pace.spare =
            weir__alloc_from(pool->settings.config.allocator, sizeof *construction);
    if (!construction)
        return false;
    struct call *call = &construction->call;
    weir__call_list(pool, call);
    if (!weir__ledger_begin_construct(pool, call)) {
        weir__call_forget(pool, call);
        return false;
    }
    pool->pace.spare = construction->next_spare;
    construction->retry = weir__attempt_begun(pool);
    slots_record(&pool->slots, call->slot.index)->construction = construction;
    construction->start = (weir_waiter){.ready = run_start_construct, .context = pool};
    waiter_of(&construction->start)->object = call->slot.object;
    weir__owe_callback(waiter_of(&construction->start));
    return true;
}

size_t weir__constructions_wanted(const weir_pool *pool, size_t asked_for) {
    size_t goal = min_size(pool->pace.goal, weir__ledger_limit(pool));
    size_t ahead = max_size(excess(goal, ledger_built(&pool->ledger)), pool->pace.idle_lacking);
    return max_size(pool->settings.config.growth == WEIR_GROW_NEVER ? 0 : asked_for, ahead);
}

void weir__start_constructions(weir_pool *pool, size_t asked_for) {
    if (ledger_built(&pool->ledger) >= min_size(pool->pace.goal, weir__ledger_limit(pool)))
        pool->pace.goal = 0;
    size_t wanted = weir__constructions_wanted(pool, asked_for);
    for (int started = 0; started < MOST_STARTED_AT_ONCE && !pool->shut_down &&
                          pool->ledger.held[CONSTRUCTING] < wanted && weir__ledger_room(pool) &&
                          weir__may_construct(pool);
         started++)
        if (!start_one(pool))
            weir__attempt_ended(pool, true, ENOMEM);
}

void weir__abandon_construction(weir_pool *pool, struct slot slot) {
    struct record *record = slots_record(&pool->slots, slot.index);
    struct construction *construction = record->construction;
    record->construction = NULL;
    construction->next_spare = pool->pace.spare;
    pool->pace.spare = construction;
}

static void end_construction(weir_pool *pool, struct call *call, bool succeeded) {
    weir__ledger_end_construct(pool, call, succeeded);
    weir__call_forget(pool, call);
    weir__abandon_construction(pool, call->slot);
}

int weir_constructed(weir_pool *pool, void *object, int error) {
    struct slot slot;
    if (!pool->settings.config.start_construct || !slots_find(&pool->slots, object, &slot))
        return EINVAL;
    struct call call;
    weir__call_begin(pool, &call);
    struct construction *construction = slots_record(&pool->slots, slot.index)->construction;
    if (construction && load_relaxed(&construction->call.thread)) /* its hook is yet to run */
        construction = NULL;
    if (construction) {
        weir__object_cover(pool, object);
        weir__attempt_ended(pool, construction->retry, error);
        end_construction(pool, &construction->call, !error);
        pool->counts.grows += !error;
        pool->pace.idle_lacking = excess(pool->pace.idle_lacking, !error);
    }
    if (construction && !error)
        weir__keep_if_fit(pool, &call, slot, FIT);
    weir__call_end(pool, &call);
    return construction ? 0 : EINVAL;
}

void weir__constructions_give_up(weir_pool *pool) {
    for (struct call *call = pool->ledger.calls, *next; call; call = next) {
        next = call->next;
        if (call->holds[CONSTRUCTING] && pool->settings.config.start_construct)
            end_construction(pool, call, false);
    }
    for (struct construction *spare; (spare = pool->pace.spare);) {
        pool->pace.spare = spare->next_spare;
        weir__free_to(pool->settings.config.allocator, spare, sizeof *spare);
    }
}
