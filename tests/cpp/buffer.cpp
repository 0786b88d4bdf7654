/* weir::buffer and weir::buffer_pool. */
#include <algorithm>
#include <criterion/criterion.h>
#include <weir/weir.hpp>

using namespace std::chrono_literals;

namespace {

uint64_t bytes_in_use(const weir::buffer_pool &pool) {
    weir_bufpool_stats stats;
    weir_bufpool_get_stats(pool.get(), &stats);
    return stats.bytes_in_use;
}

weir::buffer filled(weir::buffer_pool &pool, std::string_view text) {
    weir::buffer buffer = pool.acquire(text.size());
    std::copy(text.begin(), text.end(), buffer.begin());
    return buffer;
}

} // namespace

static_assert(!std::is_copy_constructible_v<weir::buffer>);
static_assert(std::is_nothrow_move_constructible_v<weir::buffer>);

Test(cpp_buffer, a_block_is_in_use_until_its_last_slice_goes) {
    weir::buffer_pool pool;
    {
        weir::buffer word = filled(pool, "hello world").slice(6, 5);
        cr_assert(word.view() == "world" && word.end() - word.begin() == 5);
        cr_assert(bytes_in_use(pool) == 256);
    }
    cr_assert(bytes_in_use(pool) == 0);
}

Test(cpp_buffer, assigning_releases_the_old_reference) {
    weir::buffer_pool pool;
    weir::buffer buffers[] = {filled(pool, "old"), filled(pool, "new")};
    for (weir::buffer &from : buffers) /* the first is itself */
        buffers[0] = std::move(from);
    cr_assert(buffers[0].view() == "new" && !buffers[1] && bytes_in_use(pool) == 256);
    buffers[0] = {};
    cr_assert(bytes_in_use(pool) == 0);
}

Test(cpp_buffer, a_buffer_of_no_bytes_is_still_a_reference) {
    weir::buffer_pool pool;
    weir::buffer empty = pool.acquire(0);
    cr_assert(empty && empty.size() == 0);
}

Test(cpp_buffer, a_reference_passes_to_and_from_c) {
    weir::buffer_pool pool;
    weir::buffer adopted(filled(pool, "bytes").release());
    weir_chain chain;
    weir_chain_init(&chain, pool.get());
    cr_assert(weir_chain_append(&chain, adopted.get()) == 0);
    cr_assert(!adopted && chain.len == 5);
    weir_chain_clear(&chain);
    cr_assert(bytes_in_use(pool) == 0);
}

Test(cpp_buffer, each_failure_has_its_own_error) {
    weir_bufpool_config config{};
    config.budget = 4096;
    weir::buffer_pool pool(config);
    weir::buffer all = pool.acquire(4096);
    cr_assert_throw((void)all.slice(1, 4096), std::invalid_argument);
    cr_assert_throw((void)pool.acquire(1), std::bad_alloc);
    cr_assert_throw((void)pool.acquire(4097), std::system_error);
    cr_assert(!pool.try_acquire(1) && errno == ENOBUFS);
    cr_assert(!pool.try_acquire_for(1ms, 1) && errno == ETIMEDOUT);
    config.alignment = 3;
    cr_assert_throw(weir::buffer_pool{config}, std::invalid_argument);
}

/* Whether `T t = {}` is valid, as a member of an aggregate needs. Written out, gcc only warns. */
template <class T, class = void>
constexpr bool made_from_braces = false;
template <class T>
constexpr bool made_from_braces<T, decltype(std::declval<void (&)(T)>()({}))> = true;

static_assert(made_from_braces<weir::buffer_pool> && made_from_braces<weir::pool<int>>);
