/* See fixture.h. */
#include "fixture.h"

const weir_config paths[] = {
    {.name = "default"},           {.cache_size = 2},
    {.cache_size = WEIR_NO_CACHE}, {.flags = WEIR_UNCHECKED},
    {.flags = WEIR_NO_MEMBARRIER},
};

static bool is_turn(size_t call, size_t every) {
    return every && call % every == 0;
}

int probe_construct(void *object, void *context) {
    struct probe *probe = context;
    probe->constructor = pthread_self();
    if (is_turn(++probe->constructs, probe->fail_every))
        return probe->error;
    *(uint32_t *)object = CONSTRUCTED;
    return 0;
}

int probe_reset(void *object, void *context) {
    struct probe *probe = context;
    CHECK_EQ(*(uint32_t *)object, CONSTRUCTED);
    return is_turn(++probe->resets, probe->discard_every);
}

void probe_destruct(void *object, void *context) {
    struct probe *probe = context;
    CHECK_EQ(*(uint32_t *)object, CONSTRUCTED);
    *(uint32_t *)object = 0;
    probe->destructs++;
}

void probe_misuse(const weir_misuse *misuse, void *context) {
    struct probe *probe = context;
    probe->misuses++;
    probe->misuse = *misuse;
    snprintf(probe->name, sizeof probe->name, "%s", misuse->name);
    snprintf(probe->message, sizeof probe->message, "%s", misuse->message);
}
