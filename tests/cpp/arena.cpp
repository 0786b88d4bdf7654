/* weir::arena, and the resource that is one. */
#include "support.hpp"

#include <criterion/criterion.h>
#include <string>
#include <vector>

Test(cpp_arena, its_memory_and_positions_move_with_it_and_go_with_its_last_owner) {
    weir::heap heap(8192);
    {
        weir::arena arenas[] = {weir::arena(heap), weir::arena(heap)};
        cr_assert(arenas[0].allocate(100) && arenas[1].allocate(100));
        weir::arena::position at = arenas[0].mark();
        void *next = arenas[0].allocate(1, 256);
        cr_assert(reinterpret_cast<uintptr_t>(next) % 256 == 0);
        arenas[1] = std::move(arenas[0]);
        cr_assert(bytes_in_use(heap) == 4096);
        cr_assert(arenas[1].rewind(at) == 0 && arenas[1].allocate(1, 256) == next);
        cr_assert_throw((void)arenas[0].allocate(1), std::invalid_argument);
        cr_assert_throw((void)arenas[1].allocate(1, 3), std::invalid_argument);
        cr_assert_throw((void)arenas[1].allocate(5000), std::bad_alloc);
        cr_assert(!arenas[1].try_allocate(5000) && errno == ENOBUFS);
    }
    cr_assert(bytes_in_use(heap) == 0);
}

Test(cpp_arena, containers_on_the_resource_stay_within_an_account) {
    weir::buffer_pool pool;
    weir::account account(pool, 1 << 20);
    {
        weir::arena_resource scratch(account);
        std::pmr::vector<std::pmr::string> words(&scratch);
        for (int i = 0; i < 500; i++)
            words.emplace_back(50, 'a');
        cr_assert(bytes_in_use(pool) > 500 * 50 && words[499].size() == 50);
        uint64_t before = bytes_in_use(pool);
        weir::arena::position at = scratch.mark();
        cr_assert(std::pmr::string(600 << 10, 'b', &scratch).back() == 'b');
        cr_assert_throw(words.emplace_back(600 << 10, 'c'), std::bad_alloc);
        cr_assert(scratch.rewind(at) == 0 && bytes_in_use(pool) == before);
    }
    cr_assert(bytes_in_use(pool) == 0);
}
