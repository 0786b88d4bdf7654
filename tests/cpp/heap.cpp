/* weir::heap, and the allocator, the resource and the operator new that use it. */
#include "support.hpp"

#include <criterion/criterion.h>
#include <map>
#include <vector>

namespace {

weir::heap &objects() {
    static weir::heap heap(8192);
    return heap;
}

struct base : weir::allocated_from<objects> {
    virtual ~base() = default;
};

struct large : base {
    explicit large(int &alive, bool fail = false) : count(alive, fail) {}

    counted count;
    char bytes[5000];
};

struct alignas(256) wide : base {};

struct modest : weir::allocated_from<objects, weir::when_spent::return_null> {
    char bytes[5000];
};

bool is_aligned(const void *pointer, size_t alignment) {
    return reinterpret_cast<uintptr_t>(pointer) % alignment == 0;
}

} // namespace

Test(cpp_heap, each_failure_has_its_own_error) {
    weir::heap heaps[] = {weir::heap(4096), {}};
    weir::heap &heap = heaps[0];
    cr_assert(is_aligned(heap.allocate(1, 1024).get(), 1024));
    cr_assert(bytes_in_use(heap) == 0);
    cr_assert_throw((void)heap.allocate(1, 48), std::invalid_argument);
    weir::heap::block all = heap.allocate(4096);
    cr_assert_throw((void)heap.allocate(1), std::bad_alloc);
    cr_assert(!heap.try_allocate_for(weir::timeout(1), 1) && errno == ETIMEDOUT);
    heaps[1] = std::move(heap);
    cr_assert_throw((void)heaps[0].allocate(1), std::invalid_argument);
    all.reset();
    cr_assert(bytes_in_use(heaps[1]) == 0);
}

Test(cpp_heap, a_block_is_resized_or_left_as_it_was) {
    weir::heap heap(1 << 20);
    weir::heap::block bytes;
    cr_assert(heap.try_resize(bytes, 200) && heap.usable_size(bytes.get()) == heap.good_size(200));
    bytes[0] = std::byte{7};
    cr_assert(heap.try_resize(bytes, 1 << 19) && !heap.try_resize(bytes, 2 << 20));
    cr_assert(errno == EMSGSIZE && bytes[0] == std::byte{7} && bytes_in_use(heap) == 1 << 19);
    bytes.reset();
    cr_assert(bytes_in_use(heap) == 0);
}

Test(cpp_heap, an_exception_names_only_its_own_cause) {
    weir::heap heap;
    auto message = [&](size_t alignment) -> std::string {
        try {
            (void)heap.allocate(1, alignment);
        } catch (const std::exception &error) {
            return error.what();
        }
        return "";
    };
    cr_assert(message(48) == "the alignment must be a power of two, at most 2^30");
    weir_heap_shutdown(heap.get());
    cr_assert(message(16) == "weir_alloc: " + std::generic_category().message(ECANCELED));
}

Test(cpp_heap, containers_and_shared_pointers_stay_within_its_budget) {
    weir::heap heap(1 << 16), other;
    {
        int alive = 0;
        auto shared = std::allocate_shared<counted>(weir::allocator<counted>(heap), alive);
        cr_assert(alive == 1 && bytes_in_use(heap) > sizeof(counted));
        std::map<int, int, std::less<>, weir::allocator<std::pair<const int, int>>> map(heap);
        map[1] = 2;
        std::vector<wide, weir::allocator<wide>> wides(3, heap), moved(other);
        moved = std::move(wides);
        cr_assert(is_aligned(moved.data(), 256) && bytes_in_use(other) == 0);
        cr_assert_throw(moved.resize(256), std::bad_alloc);
        cr_assert_throw((void)moved.get_allocator().allocate(SIZE_MAX / 256 + 2), std::bad_alloc);
        weir::heap_resource resource(heap);
        std::pmr::vector<wide> more(5, &resource);
        cr_assert(weir_usable_size(heap.get(), more.data()) >= 5 * sizeof(wide));
    }
    cr_assert(bytes_in_use(heap) == 0);
}

Test(cpp_heap, every_form_of_new_and_delete_uses_it) {
    int alive = 0;
    cr_assert_throw(delete new large(alive, true), std::runtime_error);
    {
        std::unique_ptr<base> derived(new large(alive)), aligned(new wide);
        std::unique_ptr<base[]> array(new base[3]);
        std::unique_ptr<wide[]> aligned_array(new wide[2]);
        cr_assert(is_aligned(aligned.get(), 256) && is_aligned(aligned_array.get(), 256));
        cr_assert(bytes_in_use(objects()) > sizeof(large) + 3 * sizeof(wide));
        cr_assert_throw(delete new large(alive), std::bad_alloc);
        cr_assert(!std::unique_ptr<modest>(new modest) && errno == ENOBUFS);
    }
    weir_heap_stats stats;
    weir_heap_get_stats(objects().get(), &stats);
    cr_assert(alive == 0 && stats.bytes_in_use == 0 && stats.misuses == 0);
}
