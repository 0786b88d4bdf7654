/* weir for C++17, with coroutines from C++20. It needs neither exceptions nor RTTI.
 *
 * Failure throws std::bad_alloc if the capacity, the budget or memory is spent,
 * std::invalid_argument for a bad config or range, and std::system_error otherwise. The try_ forms
 * return an empty owner and set errno instead, as everything does when exceptions are turned off.
 *
 * A pool that was moved from, or whose creation failed, refuses every request with EINVAL.
 *
 * Calls may overlap as in C, and get() gives what the C functions take. A pool must outlive all
 * that was taken from it. */
#ifndef WEIR_WEIR_HPP
#define WEIR_WEIR_HPP

#include <weir/cpp/account.hpp>
#include <weir/cpp/arena.hpp>
#include <weir/cpp/await.hpp>
#include <weir/cpp/buffer.hpp>
#include <weir/cpp/cache.hpp>
#include <weir/cpp/chain.hpp>
#include <weir/cpp/group.hpp>
#include <weir/cpp/heap.hpp>
#include <weir/cpp/pool.hpp>
#include <weir/cpp/recycler.hpp>
#include <weir/cpp/resource.hpp>
#include <weir/cpp/shared.hpp>

#endif
