/* Times the plain call beside the C runtime's malloc, on one thread. It asserts no speed. */
#include "common.h"

#include <weir/heap.h>

enum { BYTES = 64, HELD = 32, ROUNDS = 50000, SAMPLES = 9 };

static weir_pool *pool;
static weir_heap *heap;
static void *volatile held[HELD];

/* Each round takes HELD objects, writes to each, and gives them back. */
#define CONTENDER(name, take, give)                                                                \
    static void name(void) {                                                                       \
        for (int round = 0; round < ROUNDS; round++) {                                             \
            for (int i = 0; i < HELD; i++)                                                         \
                *(volatile char *)(held[i] = (take)) = 1;                                          \
            for (int i = HELD; i--;) {                                                             \
                void *object = held[i];                                                            \
                give;                                                                              \
            }                                                                                      \
        }                                                                                          \
    }

static void *(*volatile call_acquire)(weir_pool *) = weir_acquire;
static int (*volatile call_release)(weir_pool *, void *) = weir_release;

CONTENDER(by_plain_call, weir_acquire(pool), weir_release(pool, object))
CONTENDER(by_pointer, call_acquire(pool), call_release(pool, object))
CONTENDER(by_heap, weir_alloc(heap, BYTES), weir_free(heap, object))
CONTENDER(by_malloc, malloc(BYTES), free(object))

static double time_of(void (*run)(void)) {
    LARGE_INTEGER start, end, rate;
    QueryPerformanceFrequency(&rate);
    QueryPerformanceCounter(&start);
    run();
    QueryPerformanceCounter(&end);
    return (double)(end.QuadPart - start.QuadPart) * 1e9 / (double)rate.QuadPart / ROUNDS / HELD;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(void) {
    struct {
        const char *name;
        void (*run)(void);
        double samples[SAMPLES];
    } all[] = {
        {.name = "weir_acquire", .run = by_plain_call},
        {.name = "the same, as a call", .run = by_pointer},
        {.name = "weir_alloc", .run = by_heap},
        {.name = "malloc", .run = by_malloc},
    };

    pool = weir_create(&(weir_config){.object_size = BYTES, .capacity = 65536});
    heap = weir_heap_create(&(weir_heap_config){0});
    CHECK(pool && heap);
    for (int sample = 0; sample < SAMPLES; sample++)
        for (size_t i = 0; i < ARRAYSIZE(all); i++)
            all[i].samples[sample] = time_of(all[i].run);
    printf("ns to take and give back %d bytes, median of %d:\n", BYTES, SAMPLES);
    for (size_t i = 0; i < ARRAYSIZE(all); i++) {
        qsort(all[i].samples, SAMPLES, sizeof(double), ascending);
        printf("  %-20s %6.1f\n", all[i].name, all[i].samples[SAMPLES / 2]);
    }
    CHECK_EQ(weir_destroy(pool) + weir_heap_destroy(heap), 0);
    return 0;
}
