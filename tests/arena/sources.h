/* The two things that an arena can take blocks from, so that each test runs on both. */
#ifndef TESTS_ARENA_SOURCES_H
#define TESTS_ARENA_SOURCES_H

#include "pools.h"
#include <weir/arena.h>

enum source_kind { FROM_HEAP, THROUGH_ACCOUNT, SOURCE_KINDS };

struct source {
    weir_heap *heap;
    weir_bufpool *pool;
    weir_account *account;
    size_t misuses;
    weir_misuse_kind kind; /* of the last one */
    char message[256];
};

static inline void note_misuse(const weir_misuse *misuse, void *context) {
    struct source *source = context;
    source->misuses++;
    source->kind = misuse->kind;
    snprintf(source->message, sizeof source->message, "%s", misuse->message);
}

/* `limit` is the heap's budget, or the account's limit. */
static inline void source_open(struct source *source, enum source_kind kind, size_t limit,
                               unsigned flags) {
    *source = (struct source){0};
    if (kind == FROM_HEAP) {
        CHECK((source->heap = weir_heap_create(&(weir_heap_config){
                   .budget = limit, .flags = flags, .on_misuse = note_misuse, .context = source})));
        return;
    }
    CHECK((source->pool = weir_bufpool_create(&(weir_bufpool_config){
               .flags = flags, .on_misuse = note_misuse, .context = source})));
    CHECK((source->account =
               weir_account_open(source->pool, &(weir_account_config){.limit = limit})));
}

static inline void init_from(weir_arena *arena, const struct source *source) {
    if (source->heap)
        weir_arena_init(arena, source->heap);
    else
        weir_arena_init_account(arena, source->account);
}

static inline size_t source_in_use(const struct source *source) {
    if (source->heap) {
        weir_heap_stats stats;
        weir_heap_get_stats(source->heap, &stats);
        return stats.bytes_in_use;
    }
    weir_bufpool_stats stats;
    weir_bufpool_get_stats(source->pool, &stats);
    return stats.bytes_in_use;
}

static inline void source_close(struct source *source) {
    CHECK_EQ(source_in_use(source), 0);
    weir_account_close(source->account);
    CHECK_EQ(weir_heap_destroy(source->heap) + weir_bufpool_destroy(source->pool), 0);
}

/* Allocates, and writes to every byte. */
static inline char *fill(weir_arena *arena, size_t size, int byte) {
    char *bytes = weir_arena_alloc(arena, size);
    CHECK_EQ(bytes ? 0 : errno, 0);
    CHECK(bytes && (uintptr_t)bytes % WEIR_HEAP_ALIGNMENT == 0);
    return memset(bytes, byte, size);
}

#endif
