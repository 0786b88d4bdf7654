/* A bitmap of the ids that are taken. The lowest free one goes first, which keeps them dense. */
#include "thread.h"

#include "../os/os.h"

enum { ID_WORDS = (WEIR_MAX_THREADS + 31) / 32 };

static _Atomic uint32_t taken_ids[ID_WORDS];
char weir__key_space[2 * WEIR_FRONTS_SIZE_];
/* "Used", because LTO cannot see the assembly that reads it. */
USED SYNC_TLS uintptr_t PER_THREAD(weir_thread_);
static SYNC_TLS size_t PER_THREAD(own_id);
static SYNC_TLS uint64_t PER_THREAD(own_number);
static SYNC_TLS bool PER_THREAD(exiting);

static uint32_t id_bit(size_t id) {
    return UINT32_C(1) << id % 32;
}

bool weir__thread_take_id(size_t id) {
    uint32_t bits = load_relaxed(&taken_ids[id / 32]);
    while (!(bits & id_bit(id)))
        /* Acquire: pairs with the release in weir__thread_give_id(). */
        if (cas_acquire(&taken_ids[id / 32], &bits, bits | id_bit(id)))
            return true;
    return false;
}

void weir__thread_give_id(size_t id) {
    /* Release: pairs with the acquire in weir__thread_take_id(), whose caller uses our caches. */
    add_release(&taken_ids[id / 32], -id_bit(id));
}

static void give_id_back(void) {
    size_t id = this_thread(own_id);
    this_thread(own_id) = this_thread(weir_thread_) = 0;
    this_thread(exiting) = true; /* later destructors work without a cache */
    if (id)
        weir__thread_give_id(id);
}

static size_t take_lowest_id(void) {
    for (size_t id = 1; id < WEIR_MAX_THREADS; id++) {
        if (load_relaxed(&taken_ids[id / 32]) == UINT32_MAX)
            id |= 31;
        else if (weir__thread_take_id(id))
            return id;
    }
    return 0;
}

/* The fences keep a compiler from taking two calls for one. */
NOINLINE size_t weir__thread_id(void) {
    light_fence();
    return this_thread(own_id);
}

NOINLINE const void *weir__thread_self(void) {
    light_fence();
    return &this_thread(own_id);
}

NOINLINE size_t weir__thread_identify(void) {
    if (this_thread(own_id) || this_thread(exiting) || !weir__os_on_thread_exit(give_id_back))
        return this_thread(own_id);
    size_t id = take_lowest_id();
    if (id && id <= WEIR_INLINE_THREADS)
        this_thread(weir_thread_) = thread_key() + thread_front_offset(id);
    return this_thread(own_id) = id;
}

NOINLINE uint64_t weir__thread_number(void) {
    if (!this_thread(own_number))
        this_thread(own_number) = weir__os_thread_number();
    return this_thread(own_number);
}

void weir__thread_forget_others(void) {
    this_thread(own_number) = 0;
    size_t id = this_thread(own_id);
    for (size_t word = 0; word < ID_WORDS; word++)
        store_relaxed(&taken_ids[word], id && word == id / 32 ? id_bit(id) : 0);
}
