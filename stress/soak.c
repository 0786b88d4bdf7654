/* The soak: every scenario in turn, between rounds on mixed pools that last for the whole run,
 * while resident memory must stay flat. */
#include "stress.h"

#include <inttypes.h>

enum { LASTING_RIGS = 4, SLACK_KIB = 1024, ROUNDS_TO_JUDGE = 1000 };

/* The mean, in KiB, over some of the equal spans into which the run is divided; or 0. */
uint64_t soak_resident(size_t from, size_t to) {
    uint64_t sum = 0, count = 0;
    for (size_t i = from; i < to; i++) {
        sum += report->resident_sum[i];
        count += report->resident_count[i];
    }
    return count ? sum / count : 0;
}

/* The first quarter is for warming up. The last may be no higher than the second, but for noise. */
static void judge(void) {
    uint64_t early = soak_resident(SOAK_SAMPLES / 4, SOAK_SAMPLES / 2);
    uint64_t late = soak_resident(SOAK_SAMPLES * 3 / 4, SOAK_SAMPLES);
    const char *excuse = SANITIZED                          ? " (not judged under a sanitizer)"
                         : report->rounds < ROUNDS_TO_JUDGE ? " (too short to judge)"
                                                            : "";
    CHECK(*excuse || late <= early + early / 20 + SLACK_KIB,
          "resident memory grew from %" PRIu64 " KiB to %" PRIu64 " KiB", early, late);
    note("resident memory %" PRIu64 " KiB, then %" PRIu64 " KiB%s", early, late, excuse);
}

void soak(const struct scenario *scenario) {
    (void)scenario;
    struct rig *lasting[LASTING_RIGS] = {NULL};
    const struct scenario *next = scenarios;
    for (size_t turn = 0; elapsed() < options.seconds || !turn; turn++) {
        struct rig **rig = &lasting[turn % LASTING_RIGS];
        if (!*rig)
            *rig = rig_create(find_scenario("mixed"));
        (*rig)->lasting = true;
        run_workers(*rig);

        if (!next->run && !(next->traits & SANDBOX) && !system_lacks(next->traits))
            run_round(next);
        next = next[1].name ? next + 1 : scenarios;

        size_t span = (size_t)(elapsed() / options.seconds * SOAK_SAMPLES);
        span = span < SOAK_SAMPLES ? span : SOAK_SAMPLES - 1;
        report->resident_sum[span] += resident_kib();
        report->resident_count[span]++;
    }
    for (size_t i = 0; i < LASTING_RIGS && lasting[i]; i++)
        rig_destroy(lasting[i]);
    judge();
}
