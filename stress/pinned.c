/* Steps that take a heap to its bound, and have its classes give each other their pages. */
#include "stress.h"

enum { PINNED_BUDGET = 1 << 20, PINNED_PAGE = 4096 };

/* The start of every allocation. */
struct pin {
    struct pin *next;
    uintptr_t self;
};

void pinned_configure(struct rig *rig) {
    rig->heap_bytes.limit = PINNED_BUDGET;
}

/* Others' survivors may leave no room, or no memory. */
static bool add_pin(struct worker *worker, struct pin **list, size_t size, int64_t timeout) {
    void *block;
    int error = weir_alloc_timed(worker->rig->heap, size, timeout, &block);
    if (error) {
        CHECK(error == ENOMEM || error == ENOBUFS || error == ETIMEDOUT || error == ECANCELED,
              "an allocation failed with %d", error);
        worker->counts[REFUSED] += error == ENOMEM;
        return false;
    }
    struct pin *pin = block;
    *pin = (struct pin){*list, (uintptr_t)pin};
    *list = pin;
    worker->counts[ACQUIRED]++;
    return true;
}

/* Moves one that touches the start of a page to `survivors`, unless that is NULL. */
static void free_pins(struct worker *worker, struct pin *pin, size_t size, struct pin **survivors) {
    for (struct pin *next; pin; pin = next) {
        CHECK(pin->self == (uintptr_t)pin, "an allocation is shared, or its page was given back");
        CHECK(weir_usable_size(worker->rig->heap, pin) > 0, "a block in use has no size");
        next = pin->next;
        if (survivors && pin->self % PINNED_PAGE < size) {
            pin->next = *survivors;
            *survivors = pin;
        } else {
            succeeds(weir_free(worker->rig->heap, pin), "weir_free");
        }
    }
}

void pinned_scatter(struct worker *worker) {
    static const size_t sizes[] = {128, 160, 192, 224, 256, 320, 384, 448};
    struct pin *survivors = NULL;
    for (size_t i = below(&worker->random, 3); i < LENGTH(sizes); i++) {
        struct pin *list = NULL;
        while (add_pin(worker, &list, sizes[i], 0))
            continue;
        free_pins(worker, list, sizes[i], &survivors);
    }
    free_pins(worker, survivors, 0, NULL);
}

void pinned_wait(struct worker *worker) {
    struct pin *list = NULL;
    size_t size = (size_t)256 << below(&worker->random, 11);
    for (size_t n = below(&worker->random, 8); n; n--)
        add_pin(worker, &list, size, (int64_t)below(&worker->random, 500) * MICROSECOND);
    free_pins(worker, list, 0, NULL);
}
