/* The game code. Each frame kills and spawns two fifths of the entities by handle, moves them all
 * in parallel, and runs coroutines that wait their turn for one of 4 workspaces. It keeps nothing
 * from one frame to the next. */
#include "world.hpp"

#include <atomic>
#include <memory_resource>
#include <numeric>

namespace {

void spawn(world &state, std::size_t seat, int frame) {
    uint32_t speed = rules::speed_of(seat, frame);
    state.seats[seat] =
        state.entities.spawn(entity{{}, {speed, 1, 2, static_cast<uint32_t>(seat)}});
}

void load_level(world &state) {
    for (std::size_t seat = 0; seat < state.plan.population; seat++)
        spawn(state, seat, 0);
}

void end_level(world &state) {
    check(state.entities.clear() == state.plan.population, "the population has changed");
    check(state.workspaces.in_use() == 0, "a workspace was lost");
}

void replace_some(world &state, workers &team, std::pmr::memory_resource &scratch, int frame) {
    std::pmr::vector<uint32_t> doomed(state.plan.turnover(), &scratch);
    auto kill = [&](std::size_t first, std::size_t end) {
        for (std::size_t i = first; i < end; i++) {
            doomed[i] = static_cast<uint32_t>(state.plan.doomed_seat(frame, i));
            check(state.entities.destroy(state.seats[doomed[i]]), "a handle went void early");
        }
    };
    auto respawn = [&](std::size_t first, std::size_t end) {
        for (std::size_t i = first; i < end; i++) {
            mem::handle<entity> dead = state.seats[doomed[i]];
            spawn(state, doomed[i], frame);
            check(!state.entities.resolve(dead), "a handle outlived its entity");
        }
    };
    if (state.plan.seed) { /* a replay needs these calls in one order */
        kill(0, doomed.size());
        respawn(0, doomed.size());
    } else {
        team.share(doomed.size(), kill);
        team.share(doomed.size(), respawn);
    }
}

uint64_t move_all(world &state, workers &team) {
    std::atomic<uint64_t> distance{0};
    std::size_t parts = team.count();
    team.share(parts, [&](std::size_t first, std::size_t end) {
        uint64_t sum = 0;
        for (std::size_t part = first; part < end; part++) {
            for (entity &each : state.entities.live(part, parts)) {
                for (std::size_t axis = 0; axis < 4; axis++)
                    each.position[axis] += each.velocity[axis];
                sum += each.position[0];
            }
        }
        distance += sum;
    });
    return distance;
}

/* A coroutine's operator new is given no context, so it finds the engine's heap here. */
mem::heap *current_heap;

mem::heap &coroutine_heap() {
    return *current_heap;
}

struct job {
    struct promise_type : mem::allocated_from<coroutine_heap, mem::when_spent::return_null> {
        static job get_return_object_on_allocation_failure() { return {false}; }

        job get_return_object() { return {true}; }

        std::suspend_never initial_suspend() { return {}; }

        std::suspend_never final_suspend() noexcept { return {}; }

        void return_void() {}

        void unhandled_exception() { std::terminate(); }
    };

    bool started;
};

/* Call it to resume a coroutine on some worker, or co_await it to yield. */
struct scheduler : std::suspend_always {
    void operator()(std::coroutine_handle<> coroutine) const { team->post(coroutine); }

    void await_suspend(std::coroutine_handle<> coroutine) const { (*this)(coroutine); }

    workers *team;
};

struct survey {
    world &state;
    int frame;
    std::pmr::vector<uint64_t> results;
    std::atomic<std::size_t> workspaces_held{0};

    job run(scheduler later, std::size_t number) {
        auto [space, error] = co_await mem::async_make(state.workspaces, later);
        check(!error, "a job got no workspace");
        check(++workspaces_held <= workspace_count, "too many workspaces are in use");
        for (std::size_t i = 0; i < neighbours; i++) {
            std::size_t seat = state.plan.neighbour_seat(frame, number, i);
            space->found[i] = state.entities.resolve(state.seats[seat])->position[0];
        }
        co_await later;
        results[number] = std::accumulate(space->found.begin(), space->found.end(), uint64_t{0});
        workspaces_held--;
    }
};

uint64_t survey_all(world &state, workers &team, std::pmr::memory_resource &scratch, int frame) {
    survey all{state, frame, std::pmr::vector<uint64_t>(state.plan.jobs, &scratch)};
    current_heap = &state.coroutines;
    for (std::size_t number = 0; number < state.plan.jobs; number++) {
        if (all.run({{}, &team}, number).started)
            continue;
        team.wait(); /* the heap is spent, and the jobs that end give it back */
        check(all.run({{}, &team}, number).started, "the heap has no room for one job");
    }
    team.wait(); /* a job that waits is always behind one that is running or queued */
    return std::accumulate(all.results.begin(), all.results.end(), uint64_t{0});
}

totals run_frame(world &state, workers &team, int frame) {
    mem::arena_resource scratch(state.scratch);
    replace_some(state, team, scratch, frame);
    uint64_t distance = move_all(state, team);
    return {distance, survey_all(state, team, scratch, frame)};
}

} // namespace

const game frame_game = {load_level, run_frame, end_level};
