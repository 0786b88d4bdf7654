/* A user's program, built with a sanitizer or run under Valgrind. Its arguments are "heap" or
 * "account", and then a mistake that the tool must report, or "clean". */
#include "sources.h"

enum { THREADS = 3, ARENAS = 4, TURNS = 300 };

static struct source source;

/* An arena, with what its last user left in it for the next to check. */
static struct parcel {
    weir_arena arena;
    weir_arena_position at;
    char *bytes;
    size_t size;
} parcels[ARENAS];

static struct parcel *_Atomic shelf[ARENAS];

/* Arenas pass from thread to thread, so one frees the blocks that another took, and those go on to
 * other arenas with nothing but the library to order that. */
static void *pass_arenas_on(void *unused) {
    static const size_t sizes[] = {1, 200, 3000, 40, 9000, 24, 150 * KIB};
    for (size_t turn = 0; turn < TURNS; turn++) {
        struct parcel *parcel;
        AWAIT((parcel = atomic_exchange(&shelf[turn % ARENAS], NULL)));
        CHECK(all_bytes_are(parcel->bytes, parcel->size, (unsigned char)parcel->size));
        if (parcel->bytes && turn % 3 == 0)
            CHECK_EQ(weir_arena_rewind(&parcel->arena, parcel->at), 0);
        else if (turn % 5 == 0)
            weir_arena_clear(&parcel->arena);
        parcel->at = weir_arena_mark(&parcel->arena);
        parcel->size = sizes[turn % LENGTH(sizes)];
        parcel->bytes = fill(&parcel->arena, parcel->size, (unsigned char)parcel->size);
        atomic_store(&shelf[turn % ARENAS], parcel);
    }
    return unused;
}

static void clean(void) {
    for (size_t i = 0; i < ARENAS; i++) {
        init_from(&parcels[i].arena, &source);
        shelf[i] = &parcels[i];
    }
    on_threads(THREADS, pass_arenas_on, NULL);
    for (size_t i = 0; i < ARENAS; i++)
        weir_arena_clear(&parcels[i].arena);
    CHECK_EQ(source_in_use(&source), 0);
    /* The only pointer to this lies in an arena when the program exits: not a leak. */
    *(void **)fill(&parcels[0].arena, sizeof(void *), 0) = malloc(1);
}

static void bug_write(char *at) {
    *(volatile char *)at = 1;
}

int main(int argc, char **argv) {
    CHECK_EQ(argc, 3);
    bool is_clean = !strcmp(argv[2], "clean");
    source_open(&source, strcmp(argv[1], "heap") ? THROUGH_ACCOUNT : FROM_HEAP, 0,
                is_clean ? WEIR_WIPE : 0);
    if (is_clean) {
        clean();
        return 0;
    }
    static weir_arena arena;
    init_from(&arena, &source);
    char *first = fill(&arena, 32, 1);
    weir_arena_position at = weir_arena_mark(&arena);
    char *second = fill(&arena, 13, 2), *large = fill(&arena, 200 * KIB, 3);
    if (!strcmp(argv[2], "overrun")) {
        bug_write(first + 32);
    } else if (!strcmp(argv[2], "odd_overrun")) {
        bug_write(second + 13);
    } else if (!strcmp(argv[2], "large_overrun")) {
        bug_write(large + 200 * KIB);
    } else if (!strcmp(argv[2], "use_after_rewind")) {
        weir_arena_rewind(&arena, at);
        bug_write(second);
    } else if (!strcmp(argv[2], "large_use_after_rewind")) {
        weir_arena_rewind(&arena, at);
        bug_write(large + 100 * KIB);
    } else {
        weir_arena_clear(&arena);
        bug_write(first);
    }
    return 0;
}
