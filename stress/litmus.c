/* A litmus test of the heavy fence: store buffering, as between a hit and a drain.
 *
 *   owner:    move = n;  compiler fence;  look at gate
 *   drainer:  gate = g;  heavy fence;     look at move
 *
 * If the owner's look missed the new gate, the drainer's must see that move. The owner never stops,
 * so that each trial finds it with stores in flight.
 *
 * Every other trial is a control, in which the drainer fences only itself. Unless those go wrong,
 * the machine is not reordering, and the others show nothing. */
#include "stress.h"

#include "../src/os/os.h"
#include <inttypes.h>

enum { ENOUGH_REORDERED = 100, EXTRA_SECONDS = 2, SPINS = 1 << 16 };

static struct {
    _Alignas(128) _Atomic uint32_t move;
    _Alignas(128) _Atomic uint32_t gate;
    _Alignas(128) _Atomic uint32_t gate_seen;
    _Atomic uint32_t last_blind_move; /* the last whose look missed `gate_seen` */
    _Atomic bool stop;
} race;

static void keep_moving(void *unused) {
    static struct worker owner;
    (void)unused;
    owner.random = options.seed;
    for (uint32_t move = 1, seen = 0; !relaxed_load(&race.stop); move++) {
        delay_stores(&owner);
        relaxed_store(&race.move, move);
        atomic_signal_fence(memory_order_seq_cst);
        uint32_t gate = relaxed_load(&race.gate);
        if (gate != seen) {
            relaxed_store(&race.last_blind_move, move - 1);
            /* Release: pairs with the acquire in is_reordered(), which reads the answer. */
            atomic_store_explicit(&race.gate_seen, seen = gate, memory_order_release);
        }
    }
}

static bool is_reordered(bool heavy) {
    uint32_t gate = relaxed_load(&race.gate) + 1;
    relaxed_store(&race.gate, gate);
    if (!heavy)
        fence();
    else if (!weir__os_heavy_fence())
        skip("the heavy fence was refused");
    atomic_signal_fence(memory_order_seq_cst);
    uint32_t move = relaxed_load(&race.move);

    /* Acquire: pairs with the release in keep_moving(). */
    for (size_t spins = 1; atomic_load_explicit(&race.gate_seen, memory_order_acquire) != gate;)
        if (spins++ % SPINS == 0)
            yield();
    return (int32_t)(relaxed_load(&race.last_blind_move) - move) > 0;
}

static bool has_shown_enough(void) {
    return elapsed() >= options.seconds && (report->counts[REORDERED] >= ENOUGH_REORDERED ||
                                            elapsed() >= options.seconds + EXTRA_SECONDS);
}

void litmus(const struct scenario *scenario) {
    (void)scenario;
    if (!weir__os_has_heavy_fence())
        skip("there is no heavy fence here, so pools use real fences");
    struct thread *owner = start_thread(keep_moving, NULL);
    uint64_t forbidden = 0;
    while (!has_shown_enough()) {
        restart_watchdog();
        for (size_t i = 0; i < 16; i++, report->rounds++) {
            report->counts[REORDERED] += is_reordered(false);
            forbidden += is_reordered(true);
        }
        show_progress();
    }
    relaxed_store(&race.stop, true);
    join_thread(owner);
    CHECK(!forbidden,
          "the heavy fence missed a store in %" PRIu64 " of %" PRIu64
          " trials; pools need WEIR_NO_MEMBARRIER here",
          forbidden, report->rounds);
    if (report->counts[REORDERED] < ENOUGH_REORDERED)
        skip("hardly a store was late even without the fence; this needs two idle processors");
    note("none with the heavy fence");
}
