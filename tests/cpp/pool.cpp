/* weir::pool<T> and weir::memory_resource. */
#include "support.hpp"

#include <criterion/criterion.h>
#include <list>
#include <string>
#include <vector>

using namespace std::chrono_literals;

namespace {

struct counting_resource : std::pmr::memory_resource {
    void *do_allocate(size_t bytes, size_t alignment) override {
        held++;
        return std::pmr::new_delete_resource()->allocate(bytes, alignment);
    }

    void do_deallocate(void *block, size_t bytes, size_t alignment) override {
        held--;
        std::pmr::new_delete_resource()->deallocate(block, bytes, alignment);
    }

    bool do_is_equal(const memory_resource &other) const noexcept override {
        return this == &other;
    }

    int held = 0;
};

class secluded {
    friend class weir::pool<secluded>;

    explicit secluded(int &alive) : count_(alive) {}

    ~secluded() = default;

    counted count_;
};

weir_config config_of(size_t object_size, size_t capacity, size_t alignment = 0) {
    weir_config config{};
    config.object_size = object_size;
    config.capacity = capacity;
    config.alignment = alignment;
    return config;
}

std::string refusal(const weir_config &config) {
    try {
        weir::pool<int> pool(config);
    } catch (const std::invalid_argument &error) {
        return error.what();
    }
    return "";
}

} // namespace

Test(cpp_pool, an_object_lives_as_long_as_its_pointer) {
    weir::pool<counted> pool;
    int alive = 0;
    auto object = pool.make(alive);
    cr_assert(alive == 1 && weir_in_use(pool.get()) == 1 && weir_owns(pool.get(), object.get()));
    object.reset();
    cr_assert(alive == 0 && weir_in_use(pool.get()) == 0);
}

Test(cpp_pool, misuse_is_refused_before_the_destructor_runs) {
    for (unsigned flags : {0u, WEIR_COMPACT}) {
        int alive = 0, misuses = 0;
        weir_config config{};
        config.flags = flags;
        config.context = &misuses;
        config.on_misuse = [](const weir_misuse *, void *count) { ++*static_cast<int *>(count); };
        weir::pool<counted> pool(config), other;
        auto foreign = other.make(alive);
        counted local(alive);
        counted *object = pool.make(alive).release();
        weir::pool<counted>::deleter destroy(pool.get());
        destroy(object);
        cr_assert(alive == 2 && misuses == 0);
        for (counted *wrong : {object, foreign.get(), &local})
            destroy(wrong);
        destroy(nullptr);
        weir::pool<counted>::deleter()(&local);
        cr_assert(alive == 2 && misuses == 3 && weir_in_use(pool.get()) == 0);
    }
}

Test(cpp_pool, a_class_may_leave_its_life_to_the_pool_alone) {
    int alive = 0;
    weir::pool<secluded> pool;
    weir::cache cache(pool);
    auto object = pool.make(alive);
    cache.spawn(alive);
    cr_assert(alive == 2);
    object.reset();
    cr_assert(pool.clear() == 1 && alive == 0);
}

Test(cpp_pool, an_unchecked_pool_destructs_its_objects) {
    weir_config config{};
    config.flags = WEIR_UNCHECKED;
    weir::pool<counted> pool(config);
    int alive = 0;
    pool.make(alive).reset();
    cr_assert(alive == 0 && weir_in_use(pool.get()) == 0);
}

Test(cpp_pool, a_throwing_constructor_loses_no_slot) {
    weir::pool<counted> pool(1);
    int alive = 0;
    cr_assert_throw((void)pool.make(alive, true), std::runtime_error);
    cr_assert_throw((void)pool.try_make(alive, true), std::runtime_error);
    cr_assert_throw((void)pool.try_make_for(1ms, alive, true), std::runtime_error);
    cr_assert(alive == 0 && weir_in_use(pool.get()) == 0);
    cr_assert(pool.try_make(alive) != nullptr);
}

Test(cpp_pool, each_form_says_why_it_got_no_slot) {
    weir::pool<int> pool(1);
    auto only = pool.make();
    cr_assert_throw((void)pool.make(), std::bad_alloc);
    cr_assert(!pool.try_make() && errno == ENOBUFS);
    cr_assert(!pool.try_make_for(std::chrono::hours::min()) && errno == ENOBUFS);
    cr_assert(!pool.try_make_for(0.5ns) && errno == ETIMEDOUT);
    weir_shutdown(pool.get());
    cr_assert(!pool.try_make_for(1h) && errno == ECANCELED);
    cr_assert_throw((void)pool.make(), std::system_error);
}

Test(cpp_pool, arguments_are_moved_only_into_an_object) {
    weir::pool<std::unique_ptr<int>> pool(1);
    auto first = pool.make(std::make_unique<int>(1));
    std::vector<std::unique_ptr<int>> arguments;
    arguments.push_back(std::make_unique<int>(2));
    cr_assert(!pool.try_make(std::move(arguments.front())));
    cr_assert(**first == 1 && arguments.front() != nullptr);
}

Test(cpp_pool, objects_are_initialised_as_by_make_unique_or_else_as_aggregates) {
    weir::pool<std::vector<int>> vectors;
    cr_assert(vectors.make(3, 7)->size() == 3);

    struct point {
        int x, y;
    };

    weir::pool<const point> points(1);
    cr_assert(points.make(3, 7)->y == 7);
    cr_assert(points.make(point{1, 2})->y == 2);
    cr_assert(points.make()->y == 0);
}

Test(cpp_pool, an_object_may_own_others_of_its_pool) {
    struct node {
        weir::pool<node>::pointer next;
    };

    weir::pool<node> pool;
    auto list = pool.make(pool.make(pool.make()));
    cr_assert(weir_in_use(pool.get()) == 3);
    list.reset();
    cr_assert(weir_in_use(pool.get()) == 0);
}

Test(cpp_pool, alignment_is_never_below_the_types) {
    struct alignas(512) wide {
        char byte;
    };

    cr_assert(weir_alignment(weir::pool<wide>().get()) == 512);
    cr_assert(weir_alignment(weir::pool<wide>(config_of(0, 0, 8)).get()) == 512);
    cr_assert(weir_alignment(weir::pool<wide>(config_of(0, 0, 4096)).get()) == 4096);
    cr_assert(weir_alignment(weir::pool<long double>().get()) >= alignof(long double));
}

Test(cpp_pool, objects_survive_a_move_of_their_pool) {
    weir::pool<int> pools[2];
    auto object = pools[0].make(5);
    pools[1] = std::move(pools[0]);
    cr_assert(!pools[0] && weir_in_use(pools[1].get()) == 1);
    object.reset();
    cr_assert(weir_in_use(pools[1].get()) == 0);
}

Test(cpp_pool, one_that_was_moved_from_refuses_every_request) {
    weir::pool<int> pools[2];
    weir::buffer_pool buffers[2];
    pools[1] = std::move(pools[0]);
    buffers[1] = std::move(buffers[0]);
    cr_assert_throw((void)pools[0].make(), std::invalid_argument);
    cr_assert_throw((void)buffers[0].acquire(1), std::invalid_argument);
    auto refused = [](const auto &owner) { return !owner && std::exchange(errno, 0) == EINVAL; };
    errno = 0;
    cr_assert(refused(pools[0].try_make()));
    cr_assert(refused(pools[0].try_make_for(1h)));
    cr_assert(refused(buffers[0].try_acquire(1)));
    cr_assert(refused(buffers[0].try_acquire_for(1h, 1)));
}

Test(cpp_pool, a_bad_config_throws_and_names_the_field) {
    cr_assert(refusal(config_of(0, 0, 24)).find("alignment") != std::string::npos);
    weir_config hooked{};
    hooked.destruct = [](void *, void *) {};
    cr_assert(refusal(hooked).find("destruct") != std::string::npos);
}

Test(cpp_resource, what_does_not_fit_goes_upstream) {
    counting_resource upstream;
    weir::memory_resource resource(config_of(48, 0, 16), &upstream);

    const struct {
        size_t bytes, alignment;
        bool pooled;
    } requests[] = {{48, 16, true}, {1, 1, true}, {0, 8, true}, {49, 16, false}, {32, 32, false}};

    for (auto [bytes, alignment, pooled] : requests) {
        void *block = resource.allocate(bytes, alignment);
        cr_assert(weir_owns(resource.get(), block) == pooled && upstream.held == !pooled);
        resource.deallocate(block, bytes, alignment);
        cr_assert(weir_in_use(resource.get()) == 0 && upstream.held == 0);
    }
}

Test(cpp_resource, a_container_stops_at_the_capacity) {
    weir::memory_resource resource(config_of(32, 100));
    std::pmr::list<int> list(100, &resource);
    cr_assert_throw(list.push_back(1), std::bad_alloc);
    list.pop_front();
    list.push_back(2);
    cr_assert(list.back() == 2 && weir_in_use(resource.get()) == 100);
}

Test(cpp_resource, it_equals_only_itself) {
    weir::memory_resource one(config_of(32, 0)), other(config_of(32, 0));
    cr_assert(one.is_equal(one) && !one.is_equal(other));
    cr_assert(one.upstream_resource() == std::pmr::get_default_resource());
}
