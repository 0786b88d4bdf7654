/* A heap unmaps a vacant chunk while another thread measures a freed block in it. To read what has
 * been unmapped, or to race with that, fails a schedule by itself. */
#include "common.h"
#include "heap/layout.h"

enum { SIZE = 64, PAGE = 128, BLOCKS = 8 };

static weir_heap *heap;
static void *freed;

/* The first four blocks fill a small extent. The rest fill one chunk, whose second page can go. */
static void free_a_whole_chunk(void) {
    model_refuse_exit_hook(); /* so it has no cache, for which a trim would make a heavy fence */
    heap = weir_heap_create(&(weir_heap_config){.flags = one_in(4) ? WEIR_NO_MEMBARRIER : 0});
    REQUIRE(heap);
    heap->starter.cut = WEIR_STARTER_BYTES;
    void *blocks[BLOCKS];
    for (int i = 0; i < BLOCKS; i++)
        REQUIRE(blocks[i] = weir_alloc(heap, SIZE));
    struct slots *slots = &class_pool(class_for(heap, SIZE))->slots;
    struct extent *extent = slots_extent(slots, BLOCKS - 1);
    extent->may_have_holes = true; /* which the model's addresses would rule out */
    freed = slots_at(slots, BLOCKS - 1).object;
    REQUIRE(extent->kind == EXTENT_APART && (char *)freed - extent->base >= PAGE);
    for (int i = 0; i < BLOCKS; i++)
        REQUIRE(blocks[i] == freed || !weir_free(heap, blocks[i]));
    weir_heap_trim(heap, 0);
    REQUIRE(!weir_free(heap, freed));
}

/* A trim takes hundreds of steps, and chance would seldom put the reader's among the right ones. So
 * the trim stops as it is about to vacate the slot, and goes on after some of the reader's steps.
 */
enum { TRIM_HAS_STOPPED = 1, READER_HAS_STOPPED, TRIM_IS_DONE };

static mailbox reader_is_ready;
static int steps_to_take;

static bool stop_the_trim(const char *site) {
    if (!strstr(site, "store/slots.c"))
        return false;
    model_tally(&turn, 1);
    await_turn(READER_HAS_STOPPED);
    return true;
}

static bool stop_the_reader(const char *site) {
    (void)site;
    if (steps_to_take-- > 0)
        return false;
    model_tally(&turn, 1);
    await_turn(TRIM_IS_DONE);
    return true;
}

static void trim_or_measure(int index) {
    if (!index) {
        collect(&reader_is_ready);
        model_watch(stop_the_trim);
        weir_heap_trim(heap, 0);
        model_tally(&turn, 1);
        return;
    }
    if (one_in(2)) /* so that it has a cache, and announces the pointer there */
        REQUIRE(!weir_free(heap, weir_alloc(heap, SIZE)));
    post(&reader_is_ready, heap);
    await_turn(TRIM_HAS_STOPPED);
    steps_to_take = between(0, 40);
    model_watch(stop_the_reader);
    size_t size = weir_usable_size(heap, freed);
    model_watch(NULL);
    model_tally(&turn, steps_to_take >= 0);
    /* Here a page goes back by plain stores, with none of a system call's ordering. So the block
     * may still seem to be in use. */
    REQUIRE(size == 0 || size == SIZE);
}

static void destroy_with_holes(void) {
    model_excuse_leaks(); /* the model reserves more behind an extent than that can unmap */
    REQUIRE(!weir_heap_destroy(heap));
}

CHECK(no_chunk_is_unmapped_under_a_reader, 2, free_a_whole_chunk, trim_or_measure,
      destroy_with_holes)
