/* A bitmap of the ids that are taken. The lowest free one goes first, which keeps them dense. */
#include "thread.h"

#include "../os/os.h"

enum { ID_WORDS = (WEIR_MAX_THREADS + 31) / 32 };

static _Atomic uint32_t taken_ids[ID_WORDS];
/* The thread that has each id, or NULL. Relaxed: a thread only looks for itself there. */
static _Atomic(const void *) id_owners[WEIR_MAX_THREADS];
static _Atomic uint32_t forks_survived;
/* "Used", because LTO cannot see the assembly that reads it. */
USED SYNC_TLS struct weir_local_ PER_THREAD(weir_thread_);
static SYNC_TLS uint64_t PER_THREAD(own_number);
static SYNC_TLS uint32_t PER_THREAD(forks_at_own_number);
static SYNC_TLS bool PER_THREAD(exiting);

static uint32_t id_bit(size_t id) {
    return UINT32_C(1) << id % 32;
}

static bool take_id(size_t id) {
    uint32_t bits = load_relaxed(&taken_ids[id / 32]);
    while (!(bits & id_bit(id)))
        /* Acquire: pairs with the release in give_id(). */
        if (cas_acquire(&taken_ids[id / 32], &bits, bits | id_bit(id)))
            return true;
    return false;
}

static void give_id(size_t id) {
    /* Release: pairs with the acquire in take_id(), whose caller uses our caches. */
    add_release(&taken_ids[id / 32], -id_bit(id));
}

static void give_id_back(void) {
    size_t id = id_in(this_thread(weir_thread_).keyed_id);
    this_thread(weir_thread_) = (struct weir_local_){0};
    this_thread(exiting) = true; /* later destructors work without a cache */
    if (id) {
        store_relaxed(&id_owners[id], NULL);
        give_id(id);
    }
}

static bool has_id(size_t id) {
    return load_relaxed(&id_owners[id]) == weir__os_thread_self();
}

static size_t take_lowest_id(void) {
    for (size_t id = 1; id < WEIR_MAX_THREADS; id++) {
        if (load_relaxed(&taken_ids[id / 32]) == UINT32_MAX)
            id |= 31;
        else if (take_id(id))
            return id;
    }
    return 0;
}

size_t weir__place_count(void) {
    static _Atomic size_t count;
    size_t known = load_relaxed(&count);
    if (known)
        return known;
    size_t wanted =
        clamp_size(WEIR_PLACES_PER_CPU * weir__os_cpu_count(), WEIR_FEWEST_PLACES, MOST_PLACES);
    while (!known && !cas_relaxed(&count, &known, wanted))
        continue;
    return known ? known : wanted;
}

struct weir_head_ weir__head(bool has_places) {
    struct weir_head_ head = {.where = WEIR_NOWHERE_, .key = WEIR_NOWHERE_};
    weir__os_locate_thread(&head, has_places);
    return head;
}

struct threads weir__own_threads(void) {
    return (struct threads){&weir__runtime, weir__head(true).where};
}

/* The fences keep a compiler from taking two calls for one. */
static NOINLINE size_t own_id(void) {
    light_fence();
    return id_in(this_thread(weir_thread_).keyed_id);
}

NOINLINE void weir__thread_arrive(void) {
    (void)*(volatile bool *)&this_thread(exiting);
}

static NOINLINE size_t identify(size_t start) {
    struct weir_local_ *own = &this_thread(weir_thread_);
    if (own->keyed_id || this_thread(exiting) || !weir__os_on_thread_exit(give_id_back))
        return id_in(own->keyed_id);
    size_t id = take_lowest_id(), places = weir__place_count();
    if (id)
        store_relaxed(&id_owners[id], weir__os_thread_self());
    if (id && id <= places) {
        /* With no key it matches no head, not even one that has none either. */
        uint32_t key = weir__head(true).key;
        own->place =
            (uint64_t)(start + place_offset(id, places)) << 32 | (key == WEIR_NOWHERE_ ? 0 : key);
    }
    own->keyed_id = (uint64_t)id << 32 | (uint32_t)own->place;
    return id;
}

const struct runtime weir__runtime = {own_id, identify, take_id, give_id, has_id};

NOINLINE uint64_t weir__thread_number(void) {
    uint32_t forks = load_relaxed(&forks_survived);
    if (!this_thread(own_number) || this_thread(forks_at_own_number) != forks) {
        this_thread(own_number) = weir__os_thread_number();
        this_thread(forks_at_own_number) = forks;
    }
    return this_thread(own_number);
}

void weir__thread_forget_others(void) {
    add_relaxed(&forks_survived, 1);
    for (size_t id = 1; id < WEIR_MAX_THREADS; id++) {
        uint32_t bits = load_relaxed(&taken_ids[id / 32]);
        if (!bits) {
            id |= 31;
        } else if (bits & id_bit(id) && !has_id(id)) {
            store_relaxed(&id_owners[id], NULL);
            store_relaxed(&taken_ids[id / 32], bits & ~id_bit(id));
        }
    }
}
