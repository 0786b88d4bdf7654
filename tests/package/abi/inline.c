/* What the headers compile into programs, which no exported function shows to abidiff: the start
 * of a pool, a cache and a heap, and the constants. */
#include <weir/buf.h>
#include <weir/cache.h>
#include <weir/heap.h>

enum constants {
    unchecked = WEIR_UNCHECKED,
    wipe = WEIR_WIPE,
    huge_pages = WEIR_HUGE_PAGES,
    no_membarrier = WEIR_NO_MEMBARRIER,
    compact = WEIR_COMPACT,
    no_cache_below_the_most = SIZE_MAX - WEIR_NO_CACHE,
    forever_below_the_most = INT64_MAX - WEIR_FOREVER,
    no_mark = WEIR_NO_MARK_,
    by_library = WEIR_BY_LIBRARY_,
    first_word = WEIR_FIRST_WORD_,
    fronts_offset = WEIR_FRONTS_OFFSET_,
    fronts_size = WEIR_FRONTS_SIZE_,
    heap_alignment = WEIR_HEAP_ALIGNMENT,
    quick_size = WEIR_QUICK_SIZE_,
    zone_shift = WEIR_ZONE_SHIFT_,
    zones = WEIR_ZONES_,
    front_stride = WEIR_FRONT_STRIDE_,
};

struct weir_front_ front;
struct weir_explicit_ explicit_cache;
struct weir_heap_ heap;
enum constants constants;
