/* What a weir::pool does besides make(): flags, caches, handles, walks and converting pointers. */
#include "support.hpp"

#include <algorithm>
#include <criterion/criterion.h>
#include <numeric>
#include <set>
#include <unordered_set>
#include <vector>

namespace {

/* Whatever the type's flags and the config's are, and whichever way an object goes. */
template <unsigned Flags>
void check_misuse(unsigned more) {
    int alive = 0, misuses = 0;
    weir_config config = counting_misuse(misuses);
    config.flags = more;
    weir::pool<counted, Flags> pool(config), other;
    weir::cache cache(pool);
    auto foreign = other.make(alive);
    auto misuse = [&](auto &way) {
        for (int round = 0; round < 3; round++) { /* only later rounds find the cache warm */
            counted *object = way.make(alive).release();
            cr_assert(alive == 2 && pool.in_use() == 1);
            way.destroy(object);
            way.destroy(object);
            way.destroy(foreign.get());
            way.destroy(static_cast<counted *>(nullptr));
        }
    };
    misuse(pool);
    misuse(cache);
    cr_assert(alive == 1 && misuses == 12 && pool.in_use() == 0);
}

/* The constructor leaves the first word alone, and the destructor ends its life. */
struct gap_first {
    [[gnu::always_inline]] explicit gap_first(int &count) : alive(count) { alive++; }

    [[gnu::always_inline]] ~gap_first() { alive--; }

    unsigned char gap[8]; /* NOLINT(clang-analyzer-optin.cplusplus.UninitializedObject) */
    int &alive;
};

struct shape {
    virtual ~shape() = default;
    virtual int sides() const = 0;
};

struct first_base {
    virtual ~first_base() = default;
    long padding[3] = {};
};

struct polygon : first_base, shape {};

struct other_base {
    virtual ~other_base() = default;
};

struct square : other_base, polygon {
    explicit square(int &alive) : count(alive) {}

    int sides() const override { return 4; }

    counted count;
};

struct plain {};

struct from_plain : plain {};

struct from_virtual : virtual first_base {};

template <class From, class To>
constexpr bool converts = std::is_convertible_v<typename weir::pool<From>::pointer, weir::ptr<To>>;

} // namespace

static_assert(converts<square, shape> && converts<int, int> && converts<int, const int>);
static_assert(!converts<from_plain, plain> && !converts<from_virtual, first_base>);
static_assert(!converts<const int, int> && !converts<first_base, square>);
static_assert(sizeof(weir::pool<int>::pointer) == 2 * sizeof(void *));
static_assert(!std::is_convertible_v<weir::handle<int>, weir::handle<long>>);
static_assert(std::is_trivially_copyable_v<weir::handle<int>> && sizeof(weir::handle<int>) == 8);

Test(cpp_flags, misuse_is_refused_on_every_path) {
    check_misuse<0>(0);
    check_misuse<0>(WEIR_COMPACT);
    check_misuse<0>(WEIR_WIPE);
    check_misuse<WEIR_COMPACT>(0);
    check_misuse<WEIR_COMPACT>(WEIR_WIPE);
    check_misuse<WEIR_COMPACT>(WEIR_TRACK_LIVE);
}

Test(cpp_flags, a_constructor_does_not_erase_the_mark_of_a_compact_object) {
    int alive = 0, misuses = 0;
    weir::pool<gap_first, WEIR_COMPACT> pool(counting_misuse(misuses));
    for (int round = 0; round < 3; round++)
        pool.make(alive).reset();
    cr_assert(alive == 0 && misuses == 0 && pool.in_use() == 0);
}

Test(cpp_flags, an_unchecked_type_still_obeys_its_config) {
    int released = 0;
    weir_config config{};
    config.context = &released;
    config.on_release = [](void *, const char *, void *count) { ++*static_cast<int *>(count); };
    weir::pool<int, WEIR_UNCHECKED> traced(config), bare(1);
    for (int round = 0; round < 3; round++)
        cr_assert(*traced.make(round) == round && *bare.make(round) == round);
    cr_assert(released == 3 && traced.in_use() + bare.in_use() == 0);
    config.flags = WEIR_COMPACT;
    cr_assert_throw((weir::pool<int, WEIR_UNCHECKED>(config)), std::invalid_argument);
}

Test(cpp_flags, a_pool_fits_in_the_memory_that_its_type_asks_for) {
    using longs = weir::pool<long, WEIR_COMPACT>;
    weir_config config{};
    config.capacity = 10;
    std::vector<char> memory(longs::memory_needed(config));
    config.memory = memory.data();
    config.memory_size = memory.size();
    longs pool(config);
    auto object = pool.make();
    cr_assert(static_cast<size_t>(reinterpret_cast<char *>(object.get()) - memory.data()) <
              memory.size());
}

Test(cpp_cache, what_it_made_outlives_it) {
    weir::pool<counted> pool(2), other;
    int alive = 0;
    weir::pool<counted>::pointer kept;
    {
        weir::cache opened(pool);
        cr_assert(!opened.try_make_realtime(alive) && stats_of(pool.get()).built == 0);
        weir::cache cache = std::move(opened);
        kept = cache.make(alive);
        cache.destroy(cache.make(alive));
        cache.destroy(other.make(alive));
        cr_assert(alive == 1 && other.in_use() == 0);
        auto last = cache.try_make_realtime(alive);
        cr_assert(last != nullptr);
        cr_assert_throw((void)cache.make(alive), std::bad_alloc);
        /* NOLINTNEXTLINE(bugprone-use-after-move): a moved-from cache is what is tested */
        cr_assert_throw((void)opened.make(alive), std::invalid_argument);
    }
    kept.reset();
    cr_assert(alive == 0 && pool.in_use() == 0);
}

Test(cpp_handle, it_is_void_once_its_object_is_destroyed) {
    weir::pool<counted> pool(1);
    int alive = 0;
    weir::handle<counted> first = pool.spawn(alive);
    cr_assert(first && pool.handle_of(pool.resolve(first)) == first);
    cr_assert(!pool.try_spawn(alive) && errno == ENOBUFS);
    cr_assert_throw(pool.spawn(alive), std::bad_alloc);
    cr_assert(pool.destroy(first) && alive == 0);
    weir::handle<counted> second = pool.spawn(alive);
    cr_assert(!pool.resolve(first) && !pool.destroy(first) &&
              !pool.destroy(weir::handle<counted>()));
    cr_assert((std::unordered_set{first, second, first}.size() == 2));
    cr_assert((std::set{first, second, first}.size() == 2));
    auto owner = pool.claim(second);
    cr_assert(owner && !pool.claim(second) && alive == 1);
}

Test(cpp_handle, a_pool_without_handles_or_walks_says_so_and_loses_nothing) {
    weir_config config{};
    config.flags = WEIR_COMPACT;
    weir::pool<counted> pool(config);
    int alive = 0;
    cr_assert_throw(pool.spawn(alive), std::invalid_argument);
    cr_assert(!pool.try_spawn(alive) && errno == EINVAL && alive == 0 && pool.in_use() == 0);
    cr_assert_throw((void)pool.live(), std::invalid_argument);
    cr_assert_throw(pool.clear(), std::invalid_argument);
}

Test(cpp_live, the_parts_visit_each_object_once) {
    for (int count : {0, 1, 63, 64, 65, 128, 1000}) {
        weir::pool<int, WEIR_TRACK_LIVE | WEIR_COMPACT> pool;
        for (int i = 0; i < 2 * count; i++)
            static_cast<void>(pool.make(i).release());
        for (int &object : pool.live())
            if (object >= count)
                pool.destroy(&object);
        for (size_t parts : {1u, 3u}) {
            std::vector<int> seen, all(static_cast<size_t>(count));
            for (size_t part = 0; part < parts; part++) {
                auto range = std::as_const(pool).live(part, parts);
                seen.insert(seen.end(), range.begin(), range.end());
            }
            std::sort(seen.begin(), seen.end());
            std::iota(all.begin(), all.end(), 0);
            cr_assert(seen == all);
        }
        cr_assert_throw((void)pool.live(3, 3), std::invalid_argument);
        errno = EDOM;
        cr_assert(pool.clear() == static_cast<size_t>(count) && errno == EDOM);
    }
}

Test(cpp_live, a_range_that_is_kept_can_be_walked_again) {
    weir::pool<int> pool;
    for (int i = 0; i < 100; i++)
        pool.spawn(1);
    auto all = pool.live();
    cr_assert(all.begin() != all.end());
    for (int pass = 0; pass < 2; pass++)
        cr_assert(std::accumulate(all.begin(), all.end(), 0) == 100);
    pool.clear();
}

Test(cpp_live, clear_destructs_each_once_though_they_destroy_each_other) {
    struct linked {
        linked(weir::pool<linked> &of, int &alive) : pool(of), count(alive) {}

        ~linked() { pool.destroy(other); }

        weir::pool<linked> &pool;
        counted count;
        weir::handle<linked> other;
    };

    for (unsigned flags : {0u, WEIR_TRACK_LIVE}) {
        int alive = 0, misuses = 0;
        weir_config config = counting_misuse(misuses);
        config.flags = flags;
        weir::pool<linked> pool(config);
        std::vector<weir::handle<linked>> handles(200);
        for (auto &handle : handles)
            handle = pool.spawn(pool, alive);
        for (size_t i = 0; i < handles.size(); i++) /* pairs, each of which destroys the other */
            pool.resolve(handles[i])->other = handles[i ^ 1];
        pool.clear();
        cr_assert(alive == 0 && misuses == 0 && pool.in_use() == 0);
    }
}

Test(cpp_live, clear_also_destroys_what_destructors_spawn) {
    struct rock {
        rock(weir::pool<rock> &of, int its_size) : pool(of), size(its_size) {}

        ~rock() {
            for (int piece = 0; size && piece < 2; piece++)
                cr_assert(pool.try_spawn(pool, size - 1));
        }

        weir::pool<rock> &pool;
        int size;
    };

    weir::pool<rock> pool;
    pool.spawn(pool, 5);
    cr_assert(pool.clear() == 63 && pool.in_use() == 0);
}

Test(cpp_live, an_index_finds_its_object) {
    weir::pool<int> pool(2);
    auto first = pool.make(1), second = pool.make(2);
    cr_assert(pool.index_of(first.get()) + pool.index_of(second.get()) == 1);
    cr_assert(*pool.at(pool.index_of(second.get())) == 2 && !pool.at(2));
    cr_assert(pool.index_of(nullptr) == WEIR_NO_INDEX);
}

Test(cpp_ptr, a_base_that_does_not_come_first_gives_back_the_whole_slot) {
    int alive = 0, misuses = 0;
    weir::pool<square, WEIR_COMPACT> squares(counting_misuse(misuses));
    auto made = squares.make(alive);
    void *slot = made.get();
    weir::ptr<polygon> middle = std::move(made);
    weir::ptr<const shape> base = std::move(middle);
    cr_assert(base.get() != slot && base->sides() == 4);
    const shape *stale = base.get();
    base.reset();
    cr_assert(alive == 0 && misuses == 0 && squares.in_use() == 0);
    base.get_deleter()(stale);
    cr_assert(alive == 0 && misuses == 1);
}

Test(cpp_shared, a_slot_is_in_use_until_the_last_weak_pointer_goes) {
    weir::shared_pool<counted> pool(1);
    int alive = 0;
    cr_assert_throw((void)pool.make(alive, true), std::runtime_error);
    std::shared_ptr<counted> object = pool.make(alive);
    std::weak_ptr<counted> weak = object;
    cr_assert_throw((void)pool.make(alive), std::bad_alloc);
    object.reset();
    cr_assert(alive == 0 && !pool.try_make(alive) && errno == ENOBUFS);
    cr_assert(!pool.try_make_for(weir::timeout(1), alive) && errno == ETIMEDOUT);
    weak.reset();
    cr_assert(pool.in_use() == 0);
}

Test(cpp_shared, any_type_fits) {
    struct alignas(256) wide : std::enable_shared_from_this<wide> {};

    struct point {
        char x, y;
    };

    weir::shared_pool<wide> wides;
    weir::shared_pool<const point> points;
    auto object = wides.make();
    cr_assert(reinterpret_cast<uintptr_t>(object.get()) % 256 == 0);
    cr_assert(object->shared_from_this() == object && points.make('x', 'y')->y == 'y');
}
