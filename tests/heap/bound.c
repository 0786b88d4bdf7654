/* The memory of a heap and of a buffer pool: within twice the budget, and near what is in use. */
#include "../buf/buffers.h"
#include "heaps.h"
#include "metric.h"
#include <criterion/criterion.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <weir/account.h>

TestSuite(bound, .timeout = 120);

/* One of the two is set. */
static weir_heap *heap;
static weir_bufpool *pool;

static size_t page, before;

/* Every block that is held. A heap's have only `data` and `len`. */
static weir_buf held[1 << 19];
static size_t count;
/* For a test that measures no resident memory. */
static bool writes_only_labels;

static void start(bool buffers, size_t budget) {
    page = (size_t)sysconf(_SC_PAGESIZE);
    if (UNDER_ASAN || page != 4 * KIB)
        cr_skip_test("red zones and larger pages each move the bound");
    if (!before)
        memset(held, 1, sizeof held);
    before = resident_bytes();
    heap = buffers ? NULL : HEAP(.budget = budget);
    pool = buffers ? BUFPOOL(CLASSES(128, 192, 256, 320, 384, 448, 512, 640, 768, 1024, 2048, 5120,
                                     64 * KIB),
                             .budget = budget)
                   : NULL;
}

static uintptr_t label_for(const weir_buf *block) {
    return (uintptr_t)block->data ^ block->len;
}

static int add(size_t size) {
    weir_buf *block = &held[count];
    *block = (weir_buf){.len = size};
    int error = pool ? weir_buf_acquire(pool, size, block)
                     : weir_alloc_timed(heap, size, 0, (void **)&block->data);
    if (error)
        return error;
    CHECK(++count < LENGTH(held));
    memset(block->data, 0xa5, writes_only_labels ? 0 : size);
    memcpy(block->data, &(uintptr_t){label_for(block)}, sizeof(uintptr_t));
    return 0;
}

static int fill(size_t size) {
    int error;
    while (!(error = add(size)))
        continue;
    return error;
}

static void let_go(weir_buf *block) {
    CHECK(!memcmp(block->data, &(uintptr_t){label_for(block)}, sizeof(uintptr_t)));
    if (pool)
        weir_buf_release(block);
    else
        CHECK_EQ(weir_free(heap, block->data), 0);
}

static void let_go_from(size_t first) {
    while (count > first)
        let_go(&held[--count]);
}

/* Of the blocks from `first` on, keeps those that have a multiple of `apart` within them. */
static void keep_one_in_each(size_t first, size_t apart) {
    size_t end = count;
    count = first;
    for (size_t i = first; i < end; i++) {
        if (-(uintptr_t)held[i].data % apart < held[i].len)
            held[count++] = held[i];
        else
            let_go(&held[i]);
    }
}

static void finish(void) {
    let_go_from(0);
    if (pool)
        destroy_bufpool(pool);
    else
        destroy_heap(heap);
}

#define STAT(field) (pool ? bytes_of(pool).field : heap_stats(heap).field)

static void check_memory_within(size_t most) {
    size_t resident = resident_bytes() - before;
    cr_assert(STAT(bytes_committed) <= most, "%zu held of %zu", (size_t)STAT(bytes_committed),
              most);
    cr_assert(resident < before || resident <= most, "%zu resident of %zu", resident, most);
}

static size_t bound_of(size_t budget) {
    return 2 * budget + 2 * MIB;
}

static size_t draw(uint64_t *state, size_t below) {
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (size_t)(*state >> 33) % below;
}

/* ENOMEM is true only if all that was free has gone back, and the bound is near all the same. */
static bool check_refusal(int error, size_t size, size_t budget, uint64_t refused) {
    check_memory_within(bound_of(budget));
    CHECK_EQ(STAT(refused_pinned), refused + (error == ENOMEM));
    if (error == ENOBUFS) {
        CHECK(STAT(bytes_in_use) + size > budget);
        return false;
    }
    CHECK_EQ(error, ENOMEM);
    CHECK_EQ(STAT(bytes_built), STAT(bytes_in_use));
    CHECK(STAT(bytes_committed) + size > 2 * budget + MIB && STAT(bytes_pinned) > budget / 2);
    return true;
}

Test(bound, it_holds_whatever_survives) {
    static const size_t sizes[] = {128, 192, 256, 320, 384, 448, 512, 640, 1024, 2048, 5120, 65536};
    static const size_t heaps_only[] = {16, 32, 48, 64, 80, 96, 112, 132 * KIB, MIB};
    size_t refusals[2] = {0};
    for (uint64_t seed = 0; seed < 12; seed++) {
        uint64_t random = seed;
        size_t budget = (seed % 4 < 2 ? 2 : 3) * MIB;
        start(seed % 2, budget);
        for (int phase = 0; phase < 20; phase++) {
            size_t size = heap && !draw(&random, 3) ? heaps_only[draw(&random, LENGTH(heaps_only))]
                                                    : sizes[draw(&random, LENGTH(sizes))];
            size_t first = count, refused = STAT(refused_pinned);
            refusals[seed % 2] += check_refusal(fill(size), size, budget, refused);
            if (size > 512)
                let_go_from(first);
            else
                keep_one_in_each(first, page << (draw(&random, 3) ? 0 : draw(&random, 6)));
            if (!draw(&random, 8))
                keep_one_in_each(draw(&random, count + 1), 2 * page);
        }
        let_go_from(0);
        CHECK(fill(65536) == ENOBUFS && count == budget / 65536);
        finish();
    }
    CHECK(refusals[0] && refusals[1]);
}

/* Each class has a pool, whose own pages weigh most beside a small budget. */
Test(bound, it_holds_with_every_class_in_use) {
    start(false, MIB / 4);
    for (size_t size = 16; size <= 128 * KIB; size = weir_good_size(heap, size + 1)) {
        CHECK_EQ(fill(size), ENOBUFS);
        let_go_from(0);
    }
    for (size_t size = 16, error = 0; error != ENOMEM; size = weir_good_size(heap, size + 1)) {
        size_t first = count;
        CHECK(size <= KIB);
        error = (size_t)fill(size);
        check_memory_within(bound_of(MIB / 4));
        keep_one_in_each(first, page);
    }
    finish();
}

Test(bound, a_small_class_that_is_little_used_does_not_loosen_it) {
    static const size_t sizes[] = {256, 320, 384, 448, 512, 640, 768};
    start(true, 2 * MIB);
    destroy_bufpool(pool);
    pool = BUFPOOL(CLASSES(16, 256, 320, 384, 448, 512, 640, 768), .budget = 2 * MIB);
    for (size_t i = 0; i < 1000; i++)
        CHECK_EQ(add(16), 0);
    for (size_t i = 0, error = 0; error != ENOMEM; i++) {
        size_t first = count;
        CHECK(i < LENGTH(sizes));
        error = (size_t)fill(sizes[i]);
        check_memory_within(bound_of(2 * MIB));
        keep_one_in_each(first, page);
    }
    finish();
}

/* Leaves one block on each page, size after size, until no new page is to be had. */
static void pin_up_to_the_bound(void) {
    static const size_t sizes[] = {128, 192, 256, 320, 384, 448, 512};
    for (size_t i = 0, error = 0; error != ENOMEM; i++) {
        size_t first = count;
        CHECK(i < LENGTH(sizes));
        error = (size_t)fill(sizes[i]);
        keep_one_in_each(first, page);
    }
    CHECK_EQ(fill(2048), ENOMEM);
}

/* The lower pages of the class have gone, so its lowest vacancies are not the ones to fill. */
Test(bound, at_the_bound_a_block_still_gets_any_slot_that_is_resident) {
    for (int buffers = 0; buffers < 2; buffers++) {
        start(buffers, 2 * MIB);
        CHECK_EQ(fill(1024), ENOBUFS);
        size_t pages = 0, all = count;
        uintptr_t middle = (uintptr_t)held[all / 2].data;
        count = 0;
        for (size_t i = 0; i < all; i++) {
            /* A buffer that lies on one page, and whose neighbours' headers lie beside its own. */
            if (i > all / 2 && i % 64 == 49 && (uintptr_t)held[i].data > middle)
                held[count++] = held[i], pages++;
            else
                let_go(&held[i]);
        }
        pin_up_to_the_bound();
        size_t first = count;
        CHECK_EQ(fill(1024), ENOMEM);
        /* A buffer's slot is a little larger than its block. */
        CHECK(pages > 8 && count - first >= pages * (buffers ? 2 : 3));
        check_memory_within(bound_of(2 * MIB));
        CHECK(metric("\nweir_budget_refused_pinned_total{") == (double)STAT(refused_pinned));
        CHECK(metric("\nweir_budget_pinned_bytes{") == (double)STAT(bytes_pinned));
        finish();
    }
}

Test(bound, a_guarantee_is_honoured_at_the_bound_and_stays_within_it) {
    start(true, 4 * MIB);
    weir_account *account = weir_account_open(pool, &(weir_account_config){.guaranteed = MIB});
    pin_up_to_the_bound();
    weir_buf more;
    for (size_t i = 0; i < MIB / 65536; i++) {
        CHECK_EQ(weir_account_acquire(account, 65536, &held[count]), 0);
        weir_buf *block = &held[count++];
        memset(block->data, 1, block->len);
        memcpy(block->data, &(uintptr_t){label_for(block)}, sizeof(uintptr_t));
    }
    CHECK_EQ(weir_account_acquire(account, 65536, &more), ENOMEM);
    check_memory_within(bound_of(4 * MIB));
    weir_account_close(account);
    finish();
}

/* Its pieces were the account's too, so the guarantee covers both them and their copy. */
Test(bound, a_guarantee_covers_a_pullup_that_no_class_holds) {
    static const char bytes[200 * KIB];
    start(true, 4 * MIB);
    weir_account *account = weir_account_open(pool, &(weir_account_config){.guaranteed = MIB});
    weir_chain chain;
    weir_chain_init_account(&chain, account);
    CHECK_EQ(weir_chain_add(&chain, bytes, sizeof bytes), 0);
    pin_up_to_the_bound();
    CHECK_EQ(weir_chain_pullup_large(&chain, sizeof bytes, &(const void *){NULL}), 0);
    weir_chain_clear(&chain);
    weir_account_close(account);
    finish();
}

Test(bound, a_chain_makes_do_with_blocks_that_are_resident) {
    static const char bytes[20000];
    start(true, 2 * MIB);
    pin_up_to_the_bound();
    weir_chain chain = chain_on(pool);
    CHECK_EQ(weir_chain_add(&chain, bytes, sizeof bytes), 0);
    weir_chain_clear(&chain);
    finish();
}

static void *wait_for_a_new_page(void *error) {
    void *block;
    *(int *)error = weir_alloc_timed(heap, 65536, WEIR_FOREVER, &block);
    return block;
}

Test(bound, a_waiter_whose_room_has_no_memory_hears_of_it) {
    start(false, 2 * MIB);
    pin_up_to_the_bound();
    size_t first = count;
    CHECK_EQ(fill(128), ENOBUFS);
    int error = 0;
    pthread_t thread = thread_start(wait_for_a_new_page, &error);
    AWAIT(heap_stats(heap).waiters);
    let_go_from(first);
    thread_join(thread);
    CHECK_EQ(error, ENOMEM);
    finish();
}

static void never_ready(weir_waiter *waiter, void *object, int error) {
    (void)waiter, (void)object, (void)error;
    CHECK(false);
}

static int notify(size_t size) {
    weir_waiter waiter = {.ready = never_ready};
    return pool ? weir_bufpool_notify(pool, size, &waiter) : weir_heap_notify(heap, size, &waiter);
}

Test(bound, a_loop_that_asks_and_tries_again_ends) {
    for (int buffers = 0; buffers < 2; buffers++) {
        start(buffers, 2 * MIB);
        pin_up_to_the_bound();
        uint64_t refused = STAT(refused_pinned);
        CHECK_EQ(notify(2048), ENOMEM);
        CHECK_EQ(STAT(refused_pinned), refused);
        CHECK_EQ(add(2048), ENOMEM);
        CHECK_EQ(notify(128), 0);
        let_go_from(0);
        CHECK_EQ(notify(2048), 0);
        CHECK_EQ(add(2048), 0);
        finish();
    }
}

Test(bound, a_notify_forgets_a_refusal_once_memory_is_freed) {
    for (int buffers = 0; buffers < 2; buffers++) {
        start(buffers, 2 * MIB);
        pin_up_to_the_bound();
        CHECK_EQ(add(2048), ENOMEM);
        let_go_from(0);
        CHECK_EQ(notify(2048), 0);
        CHECK_EQ(add(2048), 0);
        finish();
    }
}

/* Its class can have no page, so it makes do with the smallest, which has one hole. */
Test(bound, what_a_refused_chain_gives_back_does_not_count_as_freed) {
    static const char bytes[100];
    start(true, 2 * MIB);
    destroy_bufpool(pool);
    pool = BUFPOOL(CLASSES(64, 112, 128, 192, 256, 320, 384, 448, 512, 2048), .budget = 2 * MIB);
    weir_buf hole = take(pool, 64), beside = take(pool, 64);
    pin_up_to_the_bound();
    CHECK(fill(112) == ENOMEM && fill(64) == ENOMEM);
    weir_buf_release(&hole);
    weir_chain chain = chain_on(pool);
    CHECK_EQ(weir_chain_add(&chain, bytes, sizeof bytes), ENOMEM);
    CHECK_EQ(notify(sizeof bytes), ENOMEM);
    weir_buf_release(&beside);
    finish();
}

Test(bound, a_notify_forgets_a_refusal_under_another_budget) {
    start(false, 2 * MIB);
    pin_up_to_the_bound();
    CHECK_EQ(add(2048), ENOMEM);
    CHECK_EQ(weir_heap_set_budget(heap, 64 * MIB), 0);
    CHECK_EQ(notify(2048), 0);
    CHECK_EQ(add(2048), 0);
    finish();
}

/* Their headers and padding are more than their cost, so they meet the bound before the budget. */
Test(bound, it_holds_for_the_smallest_buffers) {
    for (size_t size = 8; size <= 64; size *= 2) {
        start(true, 2 * MIB);
        destroy_bufpool(pool);
        pool = BUFPOOL(CLASSES(size), .budget = 2 * MIB);
        CHECK_EQ(fill(size), size < 64 ? ENOMEM : ENOBUFS);
        CHECK_EQ(STAT(refused_pinned), size < 64);
        check_memory_within(bound_of(2 * MIB));
        finish();
    }
}

/* Of all blocks that cost as much, these have the most padding: before the data, and after it. */
Test(bound, buffers_that_cost_200_bytes_can_spend_a_large_budget) {
    start(true, 64 * MIB);
    destroy_bufpool(pool);
    pool = BUFPOOL(CLASSES(135), .headroom = 65, .budget = 64 * MIB);
    CHECK_EQ(fill(135), ENOBUFS);
    check_memory_within(bound_of(64 * MIB));
    finish();
}

/* The last block of each size stays, and with it much of what its class kept for its peak. */
Test(bound, bookkeeping_alone_refuses_nothing) {
    for (size_t budget = MIB / 2; budget <= 4 * MIB; budget *= 8) {
        start(false, budget);
        for (size_t size = 16; size <= 128 * KIB; size = weir_good_size(heap, size + 1)) {
            size_t first = count;
            CHECK_EQ(fill(size), ENOBUFS);
            weir_buf last = held[count -= size <= KIB];
            let_go_from(first);
            if (size <= KIB)
                held[count++] = last;
        }
        check_memory_within(budget + budget / 2 + MIB);
        CHECK_EQ(weir_heap_set_budget(heap, 64 * KIB), 0);
        CHECK_EQ(fill(4096), ENOBUFS);
        finish();
    }
}

static void use(size_t bytes, size_t size, bool shuffled) {
    uint64_t random = size;
    for (size_t i = 0; i < bytes / size; i++)
        CHECK_EQ(add(size), 0);
    for (size_t i = count; shuffled && i > 1; i--) {
        size_t j = draw(&random, i);
        weir_buf block = held[j];
        held[j] = held[i - 1];
        held[i - 1] = block;
    }
}

Test(bound, what_one_size_has_freed_serves_the_next) {
    static const size_t sizes[] = {256, 512, 65536, 1024, 2048, 5120, 2 * MIB, 384};
    for (size_t way = 0; way < 4; way++) {
        start(way % 2, way < 2 ? 0 : 1024 * MIB);
        for (size_t i = 0; i < LENGTH(sizes); i++) {
            use(8 * MIB, pool && sizes[i] > 65536 ? 768 : sizes[i], way < 2);
            check_memory_within(12 * MIB);
            let_go_from(0);
        }
        finish();
    }
}

static long page_faults(void) {
    struct rusage usage;
    CHECK(!getrusage(RUSAGE_SELF, &usage));
    return usage.ru_minflt;
}

Test(bound, a_load_that_alternates_between_sizes_soon_stops_faulting) {
    for (size_t other = 5120; other <= 4 * MIB; other = other * 200 / page * page) {
        start(false, 0);
        long faults = 0;
        for (int turn = 0; turn < 12; turn++) {
            faults = turn == 6 ? page_faults() : faults;
            use(12 * MIB, turn % 2 ? other : 1024, false);
            let_go_from(0);
        }
        cr_assert(page_faults() - faults < 200, "%ld", page_faults() - faults);
        check_memory_within(27 * MIB);
        finish();
    }
}

static bool is_mapped(void *address) {
    return !msync(address, page, MS_ASYNC);
}

/* The first and the last block of each size stay. */
Test(bound, addresses_go_back_from_between_survivors) {
    if (sizeof(void *) < 8)
        cr_skip_test("the system may put its own mappings in a hole");
    writes_only_labels = true;
    for (int buffers = 0; buffers < 2; buffers++) {
        size_t mapped = mapped_bytes();
        start(buffers, 32 * MIB);
        static const size_t sizes[] = {768, 1024, 2048, 5120, 65536, 1024};
        for (size_t i = 0; i < LENGTH(sizes); i++) {
            size_t first = count;
            CHECK_EQ(fill(sizes[i]), ENOBUFS);
            weir_buf last = held[--count];
            let_go_from(first + 1);
            held[count++] = last;
        }
        CHECK(mapped_bytes() - mapped < 80 * MIB); /* of 160 */
        finish();
    }
}

Test(bound, a_strangers_mapping_in_a_hole_is_left_alone) {
    if (sizeof(void *) < 8)
        cr_skip_test("there are no holes");
    start(false, 8 * MIB);
    CHECK_EQ(fill(65536), ENOBUFS);
    unsigned char *middle = held[count / 2 + 8].data;
    let_go_from(0);
    weir_heap_trim(heap, 0);
    CHECK(!is_mapped(middle) && weir_usable_size(heap, middle) == 0);
    CHECK(mmap(middle, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == middle);
    *middle = 42;
    CHECK(fill(65536) == ENOBUFS && count == 8 * MIB / 65536);
    finish();
    CHECK(is_mapped(middle) && *middle == 42);
}

#ifdef __linux__
/* Linux gives a mapping the highest gap that fits, so this makes the one below `end` the highest.
 */
static void fill_the_gaps_above(const char *end) {
    for (size_t size = SIZE_MAX / 2 + 1; size >= page;) {
        char *at = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (at != MAP_FAILED && (uintptr_t)at >= (uintptr_t)end)
            continue;
        CHECK(at == MAP_FAILED || !munmap(at, size));
        size /= 2;
    }
}

Test(bound, a_large_block_in_a_hole_is_not_taken_for_a_freed_small_one) {
    if (sizeof(void *) < 8)
        cr_skip_test("there are no holes");
    start(false, 8 * MIB);
    CHECK_EQ(fill(4096), ENOBUFS);
    char *middle = (char *)held[count / 2 + 64].data;
    let_go_from(0);
    weir_heap_trim(heap, 0);
    CHECK(!is_mapped(middle) && weir_free(heap, middle) == EALREADY);
    CHECK_EQ(weir_heap_set_budget(heap, MIB), 0); /* so that it maps less than the hole */
    char *end = middle + -(uintptr_t)middle % (2 * MIB);
    fill_the_gaps_above(end);
    char *large = allocate(heap, 256 * KIB);
    if ((uintptr_t)end - (uintptr_t)large >= 2 * MIB)
        cr_skip_test("this system places its mappings in another way");
    CHECK_EQ(weir_usable_size(heap, large), 256 * KIB);
    CHECK((large = weir_realloc(heap, large, 200 * KIB)));
    CHECK_EQ(weir_free_sized(heap, large, 200 * KIB), 0);
    CHECK_EQ(weir_free(heap, large), EALREADY);
    finish();
}
#endif

/* Only below every page that was given back is a free a hit. */
Test(bound, a_block_that_goes_round_above_a_blank_page_moves_down) {
    start(false, 0);
    use(MIB, 1024, false);
    unsigned char *high = held[--count].data, *block = high;
    let_go_from(0);
    weir_heap_trim(heap, 0);
    for (int i = 0; i < 100; i++) {
        CHECK_EQ(weir_free(heap, block), 0);
        block = allocate(heap, 1024);
    }
    CHECK(block < high - MIB / 2 && !weir_free(heap, block));
    finish();
}

static void *use_each_size(void *each) {
    for (size_t size = 128; size <= 1024; size += size / 4) {
        for (size_t i = 0; i < *(size_t *)each; i++)
            CHECK_EQ(add(size), 0);
        let_go_from(0);
    }
    return NULL;
}

static void *let_all_go(void *unused) {
    let_go_from(0);
    return unused;
}

/* Only a cache hands a thread the block that it freed, past one that another has freed since. */
static bool has_a_cache(struct worker *other) {
    void *mine = allocate(heap, 128);
    CHECK_EQ(add(128), 0);
    CHECK_EQ(weir_free(heap, mine), 0);
    worker_call(other, let_all_go, NULL);
    void *next = allocate(heap, 128);
    CHECK_EQ(weir_free(heap, next), 0);
    return next == mine;
}

Test(bound, threads_beyond_its_share_go_without_caches_until_they_are_busy) {
    enum { THREADS = 400 };

    static struct worker workers[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        worker_start(&workers[i]);
    for (int buffers = 0; buffers < 2; buffers++) {
        start(buffers, MIB);
        for (size_t i = 0; i < THREADS; i++)
            worker_call(&workers[i], use_each_size, &(size_t){i % 8 ? 2 : 300});
        CHECK(STAT(bytes_committed) < 3 * MIB);
        if (heap) {
            CHECK(!has_a_cache(&workers[THREADS - 1]));
            for (int i = 0; i < 20000; i++)
                CHECK_EQ(weir_free(heap, allocate(heap, 128)), 0);
            CHECK(has_a_cache(&workers[THREADS - 1]));
        }
        finish();
    }
    for (size_t i = 0; i < THREADS; i++)
        worker_stop(&workers[i]);
}

static void *use_the_holes(void *unused) {
    for (size_t size = 128; size <= 256; size += 64)
        CHECK_EQ(weir_free(heap, allocate(heap, size)), 0);
    return unused;
}

Test(bound, threads_that_come_at_the_bound_do_not_pass_it) {
    enum { THREADS = 300 };

    static struct worker workers[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        worker_start(&workers[i]);
    start(false, 4 * MIB);
    pin_up_to_the_bound();
    size_t held_before = STAT(bytes_committed);
    for (size_t i = 0; i < THREADS; i++)
        worker_call(&workers[i], use_the_holes, NULL);
    CHECK(STAT(bytes_committed) < held_before + 128 * KIB);
    finish();
    for (size_t i = 0; i < THREADS; i++)
        worker_stop(&workers[i]);
}

Test(bound, a_small_heap_takes_little_more_than_it_holds) {
    enum { HEAPS = 50 };

    static weir_heap *heaps[HEAPS];
    start(false, 0);
    finish();
    size_t mappings = mapped_bytes();
    for (size_t i = 0; i < HEAPS; i++) {
        heap = heaps[i] = HEAP(.budget = 16 * MIB);
        for (size_t size = 16; size <= 1024; size += 16)
            CHECK_EQ(add(size), 0);
        CHECK(STAT(bytes_in_use) > 33 * KIB);
        cr_assert(STAT(bytes_committed) < 60 * KIB, "%zu", (size_t)STAT(bytes_committed));
    }
    CHECK(resident_bytes() - before < HEAPS * 72 * KIB);
    CHECK(mapped_bytes() - mappings < HEAPS * 256 * KIB);
    for (size_t i = 0; i < HEAPS; i++)
        CHECK_EQ(weir_heap_destroy(heaps[i]), 64);
}
