/* Steps on a heap: classes and large blocks under one budget, frees by other threads, and waits. */
#include "stress.h"

#include <inttypes.h>
#include <string.h>

enum { BUDGET = 512 << 10, LARGE = 192 << 10, MOST_HELD = 200 };

/* Each is its own cost. */
static const size_t sizes[] = {16, 48, 128, 1024, 5120, 32768, LARGE};

/* The start of every allocation. */
struct label {
    size_t size;
    uintptr_t self;
};

void heap_create(struct rig *rig) {
    if (!rig->heap_bytes.limit)
        rig->heap_bytes.limit = BUDGET;
    rig->heap = weir_heap_create(
        &(weir_heap_config){.budget = rig->heap_bytes.limit,
                            .flags = rig->config.flags & (WEIR_WIPE | WEIR_NO_MEMBARRIER)});
    succeeds(rig->heap ? 0 : errno, "weir_heap_create");
}

static size_t some_size(struct worker *worker) {
    return sizes[below(&worker->random, LENGTH(sizes))];
}

static struct label *label(struct worker *worker, struct label *block, size_t size) {
    count_held(&worker->rig->heap_bytes, size);
    *block = (struct label){size, (uintptr_t)block};
    worker->counts[ACQUIRED]++;
    return block;
}

/* NULL if it was refused, or would not have fitted in the ledger. */
static struct label *allocate(struct worker *worker, size_t size, int64_t timeout, bool greedy) {
    struct rig *rig = worker->rig;
    struct entry entry = ledger_enter(&rig->heap_bytes, size, greedy);
    void *block = NULL;
    if (entry.amount == size) {
        int error = timeout ? weir_alloc_timed(rig->heap, size, timeout, &block)
                    : (block = weir_alloc(rig->heap, size)) ? 0
                                                            : errno;
        if (block)
            return label(worker, block, size);
        refused(worker, &rig->heap_bytes, entry, error);
    }
    ledger_settle(&rig->heap_bytes, entry.amount);
    return NULL;
}

static void let_go(struct worker *worker, struct label *block) {
    struct rig *rig = worker->rig;
    if (!block)
        return;
    size_t size = block->size;
    CHECK(block->self == (uintptr_t)block, "an allocation is shared: its bytes changed");
    relaxed_sub(&rig->heap_bytes.held, size);
    succeeds(one_in(&worker->random, 2) ? weir_free(rig->heap, block)
                                        : weir_free_sized(rig->heap, block, size),
             "weir_free");
    ledger_settle(&rig->heap_bytes, size);
}

/* Mostly of one size, so that the next taker needs what lies free in another class. */
static size_t allocate_many(struct worker *worker, size_t most, bool greedy) {
    size_t n = 0, usual = some_size(worker);
    while (n < most && (worker->hand[n] =
                            allocate(worker, one_in(&worker->random, 8) ? some_size(worker) : usual,
                                     0, greedy)))
        n++;
    return n;
}

static void let_many_go(struct worker *worker, size_t n) {
    while (n)
        let_go(worker, worker->hand[--n]);
}

void heap_burst(struct worker *worker) {
    size_t most = 1 + below(&worker->random, MOST_HELD);
    size_t n = allocate_many(worker, most, worker->rig->traits & GREEDY);
    if (one_in(&worker->random, 2))
        yield();
    let_many_go(worker, n);
}

/* Only small blocks, so that those left in the mail keep nobody waiting. */
void heap_exchange(struct worker *worker) {
    struct rig *rig = worker->rig;
    for (size_t turn = 0; turn < 100; turn++) {
        void *_Atomic *slot = &rig->heap_mail[below(&worker->random, LENGTH(rig->heap_mail))];
        struct label *block = collect(slot);
        worker->counts[HANDOFFS] += block != NULL;
        let_go(worker, block);
        block = allocate(worker, sizes[below(&worker->random, 4)], 0, false);
        if (block && !post(slot, block))
            let_go(worker, block);
    }
}

/* More blocks of one class than its shelves hold, freed in another order, so that trays fill. */
void heap_scatter(struct worker *worker) {
    enum { BLOCKS = 12000, LISTS = 7 };

    struct node {
        struct label label;
        struct node *next;
    } *lists[LISTS] = {0}, *node;

    for (size_t n = below(&worker->random, BLOCKS);
         n && (node = (struct node *)allocate(worker, 32, 0, true)); n--) {
        struct node **list = &lists[below(&worker->random, LISTS)];
        node->next = *list;
        *list = node;
    }
    for (size_t i = 0; i < LISTS; i++) {
        while ((node = lists[i])) {
            lists[i] = node->next;
            let_go(worker, &node->label);
        }
    }
}

/* A whole number of pages on any system. Each such stride of a resized block starts with a mark. */
enum { STRIDE = 64 << 10 };

static uintptr_t *mark_in(struct label *block, size_t at) {
    return (uintptr_t *)(void *)((char *)block + at);
}

/* Returns the block as it is afterwards, resized or not. */
static struct label *resize_block(struct worker *worker, struct label *block, size_t size) {
    struct ledger *ledger = &worker->rig->heap_bytes;
    size_t old = block->size, more = size > old ? size - old : 0, less = old + more - size;
    uintptr_t mark = block->self;
    for (size_t at = STRIDE; at < old; at += STRIDE)
        *mark_in(block, at) = mark;
    struct entry entry = ledger_enter(ledger, more, true);
    relaxed_sub(&ledger->held, less);
    struct label *moved = weir_realloc(worker->rig->heap, block, size);
    if (!moved) {
        refused(worker, ledger, entry, errno);
        ledger_settle(ledger, more);
        return block;
    }
    ledger_settle(ledger, less);
    count_held(ledger, more);
    CHECK(moved->self == mark, "a resize lost a block's first bytes");
    for (size_t at = STRIDE; at < old - less; at += STRIDE)
        CHECK(*mark_in(moved, at) == mark, "a resize lost a block's bytes");
    *moved = (struct label){size, (uintptr_t)moved};
    return moved;
}

void heap_resize(struct worker *worker) {
    struct label *block = allocate(worker, LARGE, some_timeout(worker), true);
    for (size_t turns = below(&worker->random, 8); block && turns; turns--)
        block =
            resize_block(worker, block,
                         one_in(&worker->random, 2) ? block->size + STRIDE
                                                    : LARGE + below(&worker->random, 16) * STRIDE);
    let_go(worker, block);
}

void heap_wait(struct worker *worker) {
    struct label *block = allocate(worker, some_size(worker), some_timeout(worker), true);
    yield();
    let_go(worker, block);
}

void heap_notify(struct worker *worker) {
    struct request *request = &worker->requests[0];
    size_t n = allocate_many(worker, MOST_HELD, true);
    struct entry entry = ledger_enter(&worker->rig->heap_bytes, some_size(worker), true);
    request_arm(request);
    int error = weir_heap_notify(worker->rig->heap, entry.amount, &request->waiter);
    let_many_go(worker, n);
    error = request_finish_notify(request, error);
    weir_waiter_cancel(&request->waiter); /* passes its turn on */
    ledger_settle(&worker->rig->heap_bytes, entry.amount);
    succeeds(error, "weir_heap_notify");
}

static weir_heap_stats checked_stats(struct rig *rig) {
    weir_heap_stats stats;
    weir_heap_get_stats(rig->heap, &stats);
    CHECK(stats.bytes_built <= stats.budget, "%" PRIu64 " bytes are built, above the budget",
          stats.bytes_built);
    return stats;
}

void heap_trim(struct worker *worker) {
    checked_stats(worker->rig);
    weir_heap_trim(worker->rig->heap, below(&worker->random, 3) * 4096);
}

/* At rest, the whole budget is to be had in one block. */
void heap_audit(struct worker *auditor) {
    struct rig *rig = auditor->rig;
    for (size_t slot = 0; slot < LENGTH(rig->heap_mail); slot++)
        let_go(auditor, collect(&rig->heap_mail[slot]));
    CHECK(!checked_stats(rig).bytes_in_use, "the heap has bytes in use at rest");
    let_go(auditor, allocate(auditor, rig->heap_bytes.limit, 0, true));
}
