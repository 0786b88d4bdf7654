/* What the headers compile into programs, which no exported function shows to abidiff: the front
 * of a cache, and the constants. */
#include <weir/buf.h>
#include <weir/cache.h>

enum constants {
    unchecked = WEIR_UNCHECKED,
    wipe = WEIR_WIPE,
    huge_pages = WEIR_HUGE_PAGES,
    no_membarrier = WEIR_NO_MEMBARRIER,
    no_cache_below_the_most = SIZE_MAX - WEIR_NO_CACHE,
    forever_below_the_most = INT64_MAX - WEIR_FOREVER,
};

struct weir_front_ front;
enum constants constants;
