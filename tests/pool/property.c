/* Seeded runs of the models in pool_model.h. */
#include "fixture.h"
#include "input.h"
#include "pool_model.h"
#include <signal.h>

static char current_seed[32];

static void say_seed(int signal) {
    (void)signal;
    (void)!write(STDERR_FILENO, current_seed, strlen(current_seed));
}

static void run_seeds(void (*run)(const uint8_t *, size_t), unsigned seeds, size_t size) {
    uint8_t *bytes = malloc(size);
    CHECK(bytes);
    sigaction(SIGABRT, &(struct sigaction){.sa_handler = say_seed}, NULL);
    for (unsigned seed = 1; seed <= seeds; seed++) {
        snprintf(current_seed, sizeof current_seed, "with seed %u\n", seed);
        input_from_seed(bytes, size, seed);
        run(bytes, size);
    }
    free(bytes);
}

Test(property, random_calls_agree_with_a_trivial_model) {
    run_seeds(pool_model_run, UNDER_ASAN ? 150 : 600, 4000);
}

Test(property, a_hostile_config_is_refused_or_works) {
    run_seeds(config_model_run, 30000, 40);
}
