/* The scenarios. A step that is listed twice is taken twice as often. */
#include "stress.h"

#include <string.h>

static void fix_cache_size(struct rig *rig) {
    rig->config.cache_size = 32;
}

static void size_caches_by_capacity(struct rig *rig) {
    rig->config.cache_size = 0;
}

static void widen_heap(struct rig *rig) {
    rig->heap_bytes.limit = 3 << 20;
}

static void never_grow(struct rig *rig) {
    rig->config.growth = WEIR_GROW_NEVER;
    rig->config.initial = 1;
}

static void use_real_fences(struct rig *rig) {
    rig->config.flags |= WEIR_NO_MEMBARRIER;
}

static void use_no_cache(struct rig *rig) {
    rig->config.cache_size = WEIR_NO_CACHE;
}

static void maybe_hooks(struct rig *rig) {
    if (one_in(&rig->random, 2))
        rig->traits |= HOOKS;
}

static void maybe_greedy(struct rig *rig) {
    if (one_in(&rig->random, 2))
        rig->traits |= GREEDY;
}

static void vary_traits(struct rig *rig) {
    maybe_hooks(rig);
    maybe_greedy(rig);
}

/* So that thousands of objects fit in a round. */
static void use_small_objects(struct rig *rig) {
    rig->config.object_size = 48;
    rig->config.alignment = 0;
    vary_traits(rig);
}

static void use_large_objects(struct rig *rig) {
    rig->config.object_size = 2000;
    rig->config.growth = WEIR_GROW_DEFAULT;
}

static void maybe_real_fences(struct rig *rig) {
    if (one_in(&rig->random, 4))
        use_real_fences(rig);
}

static void vary_demand_and_fences(struct rig *rig) {
    maybe_greedy(rig);
    maybe_real_fences(rig);
}

static void vary_everything(struct rig *rig) {
    vary_traits(rig);
    maybe_real_fences(rig);
}

/* clang-format off */
const struct scenario scenarios[] = {
    {"litmus", "the heavy fence orders another thread's store, where a plain fence does not",
     .reaches = REORDERED, .run = litmus},
    {"exact", "threads use all of the capacity and no more, so every refusal is false",
     .capacity = 32, .burst = 32, .reaches = DRAINS,
     .steps = {burst}},
    {"drain", "caches are drained and reopen while their owners are hitting them",
     .capacity = 64, .traits = PLAIN, .reaches = DRAINS,
     .lead = {squeeze}, .steps = {hammer}},
    {"fences", "the same with real fences (WEIR_NO_MEMBARRIER)",
     .capacity = 64, .traits = PLAIN, .reaches = DRAINS,
     .configure = use_real_fences, .lead = {squeeze}, .steps = {hammer}},
    {"sandbox", "the same, and seccomp refuses membarrier from the start or the middle",
     .capacity = 64, .traits = PLAIN | BUFFERS | SANDBOX, .reaches = SANDBOXES,
     .configure = maybe_start_sandboxed,
     .lead = {refuse_membarrier, refuse_membarrier, buffer_squeeze},
     .steps = {hammer, hammer, hammer, buffer_hammer}},
    {"flicker", "the same, and membarrier fails for some drains and works for others",
     .capacity = 64, .traits = PLAIN | SANDBOX, .reaches = SANDBOXES,
     .lead = {sandboxed_thread, squeeze, hammer, hammer}, .steps = {hammer}},
    {"stack", "no caches: every call contends for the lock-free stack",
     .capacity = 8, .burst = 3, .reaches = ACQUIRED,
     .configure = use_no_cache, .steps = {burst, bulk}},
    {"batches", "bursts larger than a cache exchange batches with the depot",
     .capacity = 2048, .burst = 600, .traits = PLAIN, .reaches = ACQUIRED,
     .steps = {burst, produce, consume}},
    {"rebatch", "drains resize the batches as caches come and go, while threads exchange them",
     .capacity = 1024, .burst = 300, .traits = PLAIN, .reaches = DRAINS,
     .configure = size_caches_by_capacity, .lead = {swarm}, .steps = {burst, bulk}},
    {"one-way", "producers acquire, one consumer releases, and the pool stays small",
     .traits = PLAIN | ONE_WAY, .reaches = HANDOFFS,
     .configure = fix_cache_size, .lead = {consume}, .steps = {produce}},
    {"growth", "threads race to grow an unbounded pool, under each policy",
     .burst = HAND_SIZE, .reaches = GROWS,
     .steps = {burst, bulk, watch}},
    {"bulk", "bulk calls at the capacity, beside some that must fail and harm nobody",
     .capacity = 64, .burst = 48, .reaches = DRAINS,
     .configure = maybe_hooks, .steps = {bulk, bulk, burst, overreach}},
    {"caches", "explicit caches open, move between threads, and close",
     .capacity = 128, .burst = 96, .traits = PLAIN, .reaches = HANDOFFS,
     .configure = maybe_greedy, .steps = {borrow_cache, borrow_cache, burst}},
    {"threads", "short threads leave objects cached and in use, and work in their destructors",
     .capacity = 64, .burst = 32, .reaches = HANDOFFS,
     .steps = {short_thread, consume, burst}},
    {"exits", "drains and counts meet the caches of threads as they exit and are replaced",
     .capacity = 256, .burst = 32, .traits = PLAIN, .reaches = DRAINS,
     .lead = {trim, watch, consume, burst, hammer}, .steps = {short_thread, borrow_cache, watch}},
    {"crowd", "more threads than a pool has places for inline hits",
     .capacity = 1024, .burst = 48, .traits = PLAIN, .threads = 80, .reaches = DRAINS,
     .configure = vary_demand_and_fences,
     .steps = {burst, burst, bulk, hammer, trim, watch, short_thread}},
    {"crowd-bytes", "the same on a heap and a buffer pool",
     .capacity = 1, .traits = PLAIN | HEAP | BUFFERS, .threads = 80, .reaches = HANDOFFS,
     .configure = vary_demand_and_fences,
     .steps = {heap_burst, heap_exchange, heap_exchange, heap_trim, buffer_hammer, buffer_burst}},
    {"hooks", "every third construct fails, and every fifth reset discards",
     .capacity = 16, .burst = 16, .traits = HOOKS, .reaches = DISCARDED,
     .configure = maybe_greedy, .steps = {burst, bulk, discard, watch}},
    {"wait", "timed waits that race with releases and discards",
     .capacity = 2, .burst = 2, .traits = GREEDY, .reaches = TIMEOUTS,
     .configure = maybe_hooks, .steps = {wait_timed, wait_timed, wait_timed, burst, discard}},
    {"wake", "each release is the last for a while, so a lost wake-up hangs",
     .capacity = 1, .reaches = WAITS,
     .configure = maybe_hooks, .steps = {wait_then_meet}},
    {"async", "async waiters are served in order, cancel, and release inside `ready`",
     .capacity = 1, .traits = GREEDY, .reaches = CANCELLED,
     .configure = maybe_hooks, .steps = {wait_async, wait_in_order, wait_timed, discard}},
    {"ask-again", "`ready` asks again while another thread cancels, and then frees the waiter",
     .capacity = 1, .traits = GREEDY, .reaches = CANCELLED,
     .configure = maybe_hooks, .steps = {ask_again, ask_again, wait_timed}},
    {"cancel", "pthread_cancel races with the release that would end a wait",
     .capacity = 1, .traits = CANCELLING, .reaches = CANCELLED,
     .configure = maybe_hooks, .steps = {cancel_thread, wait_forever}},
    {"starve", "threads loop on one object, and may not overtake a waiter for long",
     .capacity = 1, .reaches = WAITS,
     .lead = {wait_forever}, .steps = {hog}},
    {"shutdown", "a shutdown ends every kind of wait",
     .capacity = 4, .burst = 4, .traits = GREEDY | BUFFERS, .reaches = WAITS,
     .configure = maybe_hooks, .lead = {shut_down, wait_timed},
     .steps = {wait_forever, wait_async, burst, buffer_burst, buffer_wait, buffer_notify}},
    {"reserve", "only weir_reserve builds objects, while threads use and wait for them",
     .capacity = 512, .burst = 64, .reaches = ACQUIRED,
     .configure = never_grow, .lead = {reserve}, .steps = {burst, bulk, wait_forever}},
    {"trim", "free objects are trimmed and built again beside those in use",
     .capacity = 256, .burst = 256, .reaches = TRIMMED,
     .configure = maybe_hooks, .lead = {trim, trim, reserve}, .steps = {burst, bulk, hammer, trim}},
    {"resize", "the capacity rises and falls under threads that use and wait for it",
     .capacity = 64, .burst = 48, .traits = RESIZED, .reaches = TRIMMED,
     .configure = vary_traits, .lead = {resize}, .steps = {burst, burst, bulk, wait_timed}},
    {"steps", "long trims, reserves, resizes and bulk calls take turns with the lock",
     .capacity = 8192, .burst = HAND_SIZE, .traits = RESIZED, .reaches = TRIMMED,
     .configure = use_small_objects, .lead = {resize, resize, reserve},
     .steps = {bulk, burst, trim, reserve_half, wait_timed, discard}},
    {"compact", "windows are aimed beside trims and refills, and no blank page passes for in use",
     .capacity = 256, .burst = 128, .traits = PLAIN | CHECKED, .reaches = TRIMMED,
     .configure = expect_second_releases, .settle = release_all_again,
     .lead = {trim, trim, reserve}, .steps = {show_burst, borrow_cache, borrow_cache, trim}},
    {"decommit", "walks, and then a pool's first handle, meet a trim that decommits their pages",
     .burst = 600, .traits = CHECKED, .reaches = TRIMMED,
     .configure = use_large_objects, .lead = {flood_unnamed}, .steps = {name_late}},
    {"naming", "handles are made for an object while its holder names and releases it",
     .capacity = 16, .traits = CHECKED, .reaches = TRIMMED,
     .lead = {name_own, name_own, trim}, .steps = {name_own, name_shown}},
    {"give-back", "claims and walks read slots while a trim gives their pages back",
     .burst = 600, .traits = CHECKED, .reaches = TRIMMED,
     .configure = use_large_objects, .lead = {flood, flood, offer_handle},
     .steps = {steal_handle, steal_handle, scan}},
    {"handles", "claims race, and stale handles stay void across reuse and trim",
     .capacity = 16, .traits = CHECKED, .reaches = STOLEN,
     .lead = {offer_handle, offer_handle, steal_handle, trim},
     .steps = {offer_handle, steal_handle}},
    {"entities", "releases by handle race with each other, with reuse and with trims",
     .capacity = 16, .traits = CHECKED, .reaches = STOLEN,
     .lead = {spawn_entity, spawn_entity, kill_entities, trim},
     .steps = {spawn_entity, kill_entities}},
    {"iterate", "walks in parts, while the pool grows and is trimmed",
     .burst = 300, .traits = CHECKED, .reaches = TRIMMED,
     .steps = {walk, walk, walk, burst, trim}},
    {"fork", "every child can exhaust and refill a pool that threads were using",
     .capacity = 64, .burst = 16, .traits = FORKING, .reaches = FORKS,
     .configure = vary_traits, .lead = {fork_child}, .steps = {burst, bulk, wait_timed, discard}},
    {"high-memory", "the caller's own memory, at the highest address to be had",
     .capacity = 256, .burst = 128, .traits = CHECKED, .reaches = ACQUIRED,
     .configure = use_high_memory,
     .steps = {burst, bulk, borrow_cache, offer_handle, steal_handle, walk}},
    {"validate", "every fifth object fails validation, on every way to acquire",
     .capacity = 6, .burst = 4, .reaches = INVALID,
     .configure = with_validation, .settle = upkeep_settle,
     .steps = {inspect_one, inspect_one, burst, bulk, borrow_cache, wait_async}},
    {"lifetime", "objects die of age under users, waiters and maintenance",
     .capacity = 6, .burst = 4, .reaches = RETIRED,
     .configure = with_lifetimes, .settle = upkeep_settle,
     .lead = {maintain, inspect_one}, .steps = {inspect_one, inspect_one, burst, bulk}},
    {"maintain", "idle objects go and min_idle is built, beside those in use",
     .capacity = 32, .burst = 24, .reaches = TRIMMED,
     .configure = with_ageing, .settle = upkeep_settle,
     .lead = {maintain}, .steps = {burst, bulk, inspect_one, inspect_one, maintain}},
    {"construct", "constructions end later, fail and back off, within max_constructing",
     .capacity = 4, .threads = 3, .reaches = FAILED,
     .configure = with_pacing, .settle = upkeep_settle,
     .lead = {run_constructions}, .steps = {inspect_one, inspect_one, inspect_one, trim}},
    {"max-waiters", "callers are turned away only when the queue is full",
     .capacity = 1, .threads = 4, .reaches = TURNED_AWAY,
     .configure = with_few_waiters, .settle = upkeep_settle, .steps = {queue_up}},
    {"retire", "no object from before weir_retire_all is handed out after it",
     .capacity = 16, .burst = 12, .reaches = RETIRED,
     .configure = with_any_objects, .settle = upkeep_settle,
     .lead = {retire}, .steps = {inspect_one, inspect_one, inspect_one, burst, bulk, retire}},
    {"shrink", "the capacity falls below what is in use, and rises again",
     .capacity = 16, .burst = 12, .reaches = TRIMMED,
     .configure = with_any_objects, .settle = upkeep_settle,
     .lead = {shrink}, .steps = {inspect_one, burst, bulk, discard}},
    {"idle", "weir_wait_idle ends only when the last object is back",
     .capacity = 8, .burst = 4, .reaches = IDLED,
     .configure = with_any_objects, .settle = upkeep_settle,
     .lead = {wait_until_idle, burst}, .steps = {inspect_one, burst, bulk, discard}},
    {"leaks", "leak reports read records while holders come and go",
     .capacity = 3, .reaches = LEAKS,
     .configure = with_leak_records, .settle = upkeep_settle, .steps = {report_leaks}},
    {"live", "walks go by bits that neighbouring holders are changing",
     .capacity = 200, .burst = 100, .reaches = TRIMMED,
     .configure = with_live_bits, .settle = upkeep_settle,
     .steps = {walk, walk_in_bulk, burst, bulk, discard, trim}},
    {"unattended", "validation, ageing, late construction and retiring on one pool",
     .capacity = 4, .threads = 4, .reaches = IDLED,
     .configure = with_all_upkeep, .settle = upkeep_settle,
     .lead = {run_constructions},
     .steps = {inspect_one, inspect_one, inspect_one, retire, wait_until_idle}},
    {"group", "members take each other's room, come and go, and no wait is forgotten",
     .capacity = 1, .threads = 6, .reaches = STOLEN,
     .configure = with_group, .settle = group_settle,
     .steps = {member_visit, member_visit, member_visit, member_bulk, member_passing, member_tend}},
    {"group-outage", "members fail fast while their group's capacity moves",
     .capacity = 1, .threads = 6, .reaches = FAILED,
     .configure = with_failing_group, .settle = group_settle,
     .lead = {group_resize, member_tend},
     .steps = {member_visit, member_visit, member_bulk, member_passing}},
    {"buf-share", "threads race to drop the last reference to a block",
     .capacity = 1, .traits = BUFFERS, .reaches = HANDOFFS,
     .steps = {buffer_share, buffer_receive}},
    {"buf-budget", "size classes take the whole budget from each other, and no more",
     .capacity = 1, .traits = BUFFERS, .reaches = ACQUIRED,
     .configure = maybe_greedy, .steps = {buffer_burst}},
    {"buf-sweep", "the budget runs out under threads that are hitting their caches",
     .capacity = 1, .traits = BUFFERS | PLAIN, .reaches = REFUSED,
     .configure = maybe_real_fences, .lead = {buffer_squeeze, buffer_hammer},
     .steps = {buffer_hammer}},
    {"buf-wait", "notifications and timed waits on a spent budget",
     .capacity = 1, .traits = BUFFERS | GREEDY, .reaches = NOTIFIES,
     .steps = {buffer_burst, buffer_wait, buffer_notify}},
    {"buf-trim", "blocks are trimmed while the budget is in use",
     .capacity = 1, .traits = BUFFERS, .reaches = ACQUIRED,
     .lead = {buffer_trim}, .steps = {buffer_burst, buffer_share, buffer_receive}},
    {"buf-chain", "chains share and move bytes across threads",
     .capacity = 1, .traits = BUFFERS, .reaches = HANDOFFS,
     .configure = maybe_greedy, .steps = {buffer_chain, buffer_receive, buffer_burst}},
    {"listing", "visits and metrics, while pools are created and destroyed",
     .capacity = 16, .burst = 16, .traits = BUFFERS, .reaches = ACQUIRED,
     .steps = {passing_pools, list_pools, write_metrics, wait_timed, buffer_burst}},
    {"maintenance", "pools in use age, by calls and by a thread that is started and stopped",
     .capacity = 64, .burst = 32, .traits = BUFFERS, .reaches = TRIMMED,
     .configure = age_quickly,
     .steps = {maintain_all, lend_maintenance, passing_pools, burst, buffer_burst, buffer_wait}},
    {"slow-hooks", "maintenance threads relieve each other, and resets end on other threads",
     .capacity = 16, .burst = 8, .reaches = ACQUIRED,
     .configure = open_server, .settle = close_server,
     .steps = {serve_requests, serve_requests, write_metrics, burst}},
    {"accounts", "connections of one tenant open, close and wait, while others spend the budget",
     .capacity = 1, .traits = BUFFERS | GREEDY, .reaches = NOTIFIES,
     .steps = {account_burst, account_visit, account_burst, account_guarantee, account_visit,
               account_notify, account_notify,
               buffer_burst, buffer_wait, buffer_trim}},
    {"reuse", "a chain at its limit waits for other threads to leave its only block",
     .capacity = 1, .traits = BUFFERS, .reaches = NOTIFIES,
     .steps = {chain_wrap_round, chain_wrap_round, chain_receive}},
    {"overdraw", "long lists pass their limits and the budget, and outlive their accounts",
     .capacity = 1, .traits = BUFFERS, .reaches = REFUSED,
     .steps = {chain_overdraw, chain_overdraw, chain_receive}},
    {"turns", "large and small requests wait in nested lines, cancel, close and are counted",
     .capacity = 1, .traits = BUFFERS | GREEDY, .reaches = NOTIFIES,
     .steps = {account_wait_for_much, account_wait_for_much, account_notify, account_notify,
               account_burst, account_churn, buffer_burst, buffer_wait, buffer_notify,
               maintain_all, write_metrics}},
    {"rivals", "threads that keep taking back their blocks starve nobody, nor stop a guarantee",
     .capacity = 1, .reaches = NOTIFIES,
     .steps = {hold_contest}},
    {"heap", "classes and large blocks share a heap's budget, and any thread frees",
     .capacity = 1, .traits = HEAP, .reaches = HANDOFFS,
     .configure = maybe_greedy, .steps = {heap_burst, heap_burst, heap_exchange, heap_trim}},
    {"heap-large", "large blocks grow, shrink and move while their pages are reused and trimmed",
     .capacity = 1, .traits = HEAP | GREEDY, .configure = widen_heap,
     .steps = {heap_resize, heap_resize, heap_resize, heap_burst, heap_trim}},
    {"heap-trays", "threads free thousands of small blocks at once, while drains want them",
     .capacity = 1, .traits = HEAP | GREEDY, .steps = {heap_scatter, heap_scatter, heap_burst}},
    {"heap-pinned", "survivors pin a heap's pages up to its bound, while others wait and trim",
     .capacity = 1, .traits = HEAP, .reaches = REFUSED, .configure = pinned_configure,
     .steps = {pinned_scatter, pinned_wait, pinned_wait, heap_trim}},
    {"heap-wait", "notifications and timed waits for small and large blocks of a spent heap",
     .capacity = 1, .traits = HEAP | GREEDY, .reaches = NOTIFIES,
     .steps = {heap_burst, heap_wait, heap_notify}},
    {"mixed", "all of the steps on one pool and one buffer pool",
     .capacity = 64, .burst = 48, .traits = CHECKED | RESIZED | BUFFERS, .reaches = FORKS,
     .configure = vary_everything,
     .lead = {resize, resize, reserve, trim, burst, fork_child, shut_down},
     .steps = {burst, hammer, bulk, overreach, produce, consume, borrow_cache, discard,
               wait_timed, wait_async, wait_in_order, trim, offer_handle, steal_handle, walk,
               watch, short_thread, cancel_thread, buffer_burst, buffer_hammer, buffer_share,
               buffer_chain, buffer_receive, buffer_wait, buffer_notify, buffer_trim}},
    {"soak", "all but the sandboxes in turn, and memory stays flat (runs only if named)",
     .traits = ON_REQUEST, .run = soak},
    {0},
};

/* clang-format on */

const struct scenario *find_scenario(const char *name) {
    for (const struct scenario *scenario = scenarios; scenario->name; scenario++)
        if (!strcmp(scenario->name, name))
            return scenario;
    return NULL;
}
