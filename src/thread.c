/* A bitmap of the ids that are taken. The lowest free one goes first, which keeps them dense. */
#include "thread.h"

enum { ID_WORDS = (WEIR_MAX_THREADS + 31) / 32 };

static _Atomic uint32_t taken_ids[ID_WORDS];
SYNC_TLS size_t PER_THREAD(weir__thread_id) OS_FAST_TLS;
static SYNC_TLS bool PER_THREAD(exiting);

static uint32_t id_bit(size_t id) {
    return UINT32_C(1) << id % 32;
}

static void give_id_back(void) {
    size_t id = this_thread(weir__thread_id);
    this_thread(weir__thread_id) = 0;
    this_thread(exiting) = true; /* later destructors work without a cache */
    if (id)
        /* Release: pairs with the acquire in take_id(), whose thread inherits our caches. */
        add_release(&taken_ids[id / 32], -id_bit(id));
}

static size_t take_id(void) {
    for (size_t word = 0; word < ID_WORDS; word++) {
        uint32_t bits = load_relaxed(&taken_ids[word]);
        uint32_t reserved = word ? 0 : id_bit(0);
        while (~(bits | reserved)) {
            size_t id = word * 32 + (size_t)__builtin_ctz(~(bits | reserved));
            if (id >= WEIR_MAX_THREADS)
                return 0;
            /* Acquire: pairs with the release in give_id_back(). */
            if (cas_acquire(&taken_ids[word], &bits, bits | id_bit(id)))
                return id;
        }
    }
    return 0;
}

size_t weir__thread_identify(void) {
    if (!this_thread(weir__thread_id) && !this_thread(exiting) &&
        weir__os_on_thread_exit(give_id_back))
        this_thread(weir__thread_id) = take_id();
    return this_thread(weir__thread_id);
}

void weir__thread_forget_others(void) {
    size_t id = this_thread(weir__thread_id);
    for (size_t word = 0; word < ID_WORDS; word++)
        store_relaxed(&taken_ids[word], id && word == id / 32 ? id_bit(id) : 0);
}
