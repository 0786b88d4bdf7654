/* weir::buffer, weir::buffer_pool and weir::chain. */
#include "support.hpp"

#include <algorithm>
#include <criterion/criterion.h>

using namespace std::chrono_literals;

namespace {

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

Test(cpp_chain, bytes_are_queued_shared_moved_and_released) {
    weir::buffer_pool pool;
    {
        weir::chain in(pool), out(pool);
        cr_assert(in.append(filled(pool, "hello ")) == 0 && in.append(filled(pool, "big")) == 0);
        cr_assert(in.add(" world") == 0 && in.size() == 15);
        cr_assert(out.share_from(in, 10, 5) == 0 && out.move_from(in, 5) == 0);
        cr_assert(out.move_from(in, 11) == EINVAL && in.size() == 10);
        std::string_view all;
        cr_assert(out.pullup(10, all) == 0 && all == "worldhello");
        cr_assert(out.pullup(11, all) == EINVAL && all == "worldhello");
        char word[3];
        in.consume(1);
        cr_assert(in.peek(0, word, 3) == 3 && std::string_view(word, 3) == "big");
    }
    cr_assert(bytes_in_use(pool) == 0);
}

Test(cpp_chain, assigning_releases_what_it_held) {
    weir::buffer_pool pool;
    weir::chain chains[] = {weir::chain(pool), weir::chain(pool)};
    cr_assert(chains[0].add("old") == 0 && chains[1].add("newer") == 0);
    for (weir::chain &from : chains) /* the first is itself */
        chains[0] = std::move(from);
    cr_assert(chains[0].size() == 5 && chains[1].empty() && chains[1].add("x") == EINVAL);
    chains[0].clear();
    cr_assert(bytes_in_use(pool) == 0 && chains[0].add("x") == 0);
}

Test(cpp_chain, lines_are_written_in_place_found_and_read) {
    weir::buffer_pool pool;
    weir::chain chain(pool);
    weir::buffer room;
    cr_assert(chain.reserve(100, room) == 0 && chain.reserve(8, room) == 0 && room.size() >= 8);
    std::copy_n("ne\r\ntwo", 7, room.begin());
    cr_assert(chain.commit(std::move(room), 7) == 0 && chain.prepend("o") == 0);
    cr_assert(chain.find("o") == 0 && chain.find("o", 1) == 7 && chain.find("x") == chain.npos);
    char space[8];
    std::string_view line;
    cr_assert(chain.read_line(space, line) == 0 && line == "one");
    cr_assert(chain.read_line(space, line) == EAGAIN && chain.size() == 3);
    chain.clear();
    cr_assert(bytes_in_use(pool) == 0);
}

Test(cpp_chain, wrapped_memory_keeps_its_owner_until_the_last_chain_lets_go) {
    int alive = 0;
    weir::chain first, second;
    cr_assert(first.wrap("static", std::make_unique<counted>(alive)) == 0);
    cr_assert(second.share_from(first, 1, 2) == 0);
    first.clear();
    cr_assert(alive == 1);
    second.clear();
    cr_assert(alive == 0);
}

Test(cpp_account, buffers_and_chains_stop_at_its_limit_or_its_parents) {
    weir::buffer_pool pool;
    weir::buffer kept;
    {
        weir::account tenant(pool, 2048), client(tenant, 1024), other(tenant, 0);
        kept = client.acquire(1024);
        cr_assert_throw((void)client.acquire(1), std::bad_alloc);
        weir::chain chain(client);
        cr_assert(chain.add("x") == ENOBUFS && client.refused_by() == client.get());
        cr_assert(other.charge(1024) == 0 && client.set_limit(4096) == 0);
        cr_assert(!client.try_acquire(1) && client.refused_by() == tenant.get());
        weir::buffer loose = pool.acquire(1);
        cr_assert(client.adopt(loose) == ENOBUFS && other.uncharge(1024) == 0);
        cr_assert(client.adopt(loose) == 0 && chain.add("x") == 0);
        cr_assert_throw((weir::account(pool, 1, 2)), std::invalid_argument);
    }
    cr_assert(bytes_in_use(pool) == 1024);
    weir::account none;
    cr_assert(none.charge(1) == EINVAL && weir::chain(none).add("x") == EINVAL);
    cr_assert_throw((void)none.acquire(1), std::invalid_argument);
}

Test(cpp_account, each_is_visited_with_its_context_and_its_peak) {
    weir::buffer_pool pool;
    int owner = 0, visits = 0;
    weir_account_config config{};
    config.context = &owner;
    weir::account client(pool, config);
    cr_assert(client.charge(100) == 0 && client.uncharge(60) == 0);
    weir::each_account(pool, [&](weir_account *shown) { visits += shown == client.get(); });
    cr_assert(visits == 1 && client.context() == &owner && client.stats().peak_bytes == 100);
    cr_assert(!weir::account().context() && !weir::account().stats().peak_bytes);
}

/* Whether `T t = {}` is valid, as a member of an aggregate needs. Written out, gcc only warns. */
template <class T, class = void>
constexpr bool made_from_braces = false;
template <class T>
constexpr bool made_from_braces<T, decltype(std::declval<void (&)(T)>()({}))> = true;

static_assert(made_from_braces<weir::buffer_pool> && made_from_braces<weir::pool<int>>);
