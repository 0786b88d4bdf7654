/* A game engine's frame loop on oneTBB. The game code, game.cpp, is a plugin that it unloads and
 * loads again in mid-run, while the pools live on. A model in plain arrays checks every frame,
 * outside the time that is reported, and each level ends with hashes of its state.
 *
 * Without GAME_PLUGIN, the path of that plugin, the game code is linked in. */
#include "world.hpp"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cinttypes>
#include <dlfcn.h>
#include <string_view>
#include <tbb/global_control.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>
#include <tbb/task_group.h>

namespace {

constexpr int warm_up = 5;

#ifdef ON_MIMALLOC
constexpr char built_on[] = "mimalloc";
constexpr uint64_t usual_reload = 0; /* the slot map's thread-local lists keep a plugin loaded */
#else
constexpr char built_on[] = "weir";
constexpr uint64_t usual_reload = 100;
#endif

struct options {
    uint64_t frames = 500, levels = 1, entities = 250'000, jobs = 2'000;
    uint64_t threads = 0, seed = 0, reload = usual_reload;
};

constexpr char usage[] = R"(usage: frame [FRAMES] [OPTION NUMBER]...
  FRAMES      timed in each level, from 1 to 1000000 (500)
  --levels    times that the level is loaded and played, from 1 to 1000 (1)
  --entities  from 1 to 10000000, and no multiple of 7919 (250000)
  --jobs      coroutines in each frame, up to 1000000 (2000)
  --threads   up to 1024, or 0 for every processor (0)
  --seed      for handles; any but 0 makes the hashes the same in every run (0)
  --reload    frames between reloads of the game code, or 0 for none (100))";

options parse(char **words) {
    options chosen;
    auto read = [&](uint64_t &number, uint64_t least, uint64_t most) {
        check(*words, usage);
        std::string_view text = *words++;
        auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
        check(error == std::errc() && !*end && number >= least && number <= most, usage);
    };
    auto is = [&](std::string_view name) { return *words == name && ++words; };
    while (*words) {
        if (is("--levels"))
            read(chosen.levels, 1, 1'000);
        else if (is("--entities"))
            read(chosen.entities, 1, 10'000'000);
        else if (is("--jobs"))
            read(chosen.jobs, 0, 1'000'000);
        else if (is("--threads"))
            read(chosen.threads, 0, 1'024);
        else if (is("--seed"))
            read(chosen.seed, 0, UINT64_MAX);
        else if (is("--reload"))
            read(chosen.reload, 0, UINT64_MAX);
        else
            read(chosen.frames, 1, 1'000'000);
    }
    check(chosen.entities % rules::step != 0, usage);
    return chosen;
}

class tbb_workers final : public workers {
public:
    std::size_t count() const override { return tbb::this_task_arena::max_concurrency(); }

    void share(std::size_t n, const std::function<void(std::size_t, std::size_t)> &work) override {
        tbb::parallel_for(tbb::blocked_range<std::size_t>(0, n),
                          [&](const auto &range) { work(range.begin(), range.end()); });
    }

    void post(std::coroutine_handle<> coroutine) override { tasks_.run(coroutine); }

    void wait() override { tasks_.wait(); }

private:
    tbb::task_group tasks_;
};

class game_code {
public:
    const game *operator->() const { return game_; }

    /* A plugin that stayed loaded would go on running its old code, with no error. */
    void load() {
#ifdef GAME_PLUGIN
        check(!plugin_ || (!dlclose(plugin_) && !dlopen(GAME_PLUGIN, RTLD_NOW | RTLD_NOLOAD)),
              "the game code cannot be unloaded");
        plugin_ = dlopen(GAME_PLUGIN, RTLD_NOW);
        game_ = plugin_ ? static_cast<const game *>(dlsym(plugin_, "frame_game")) : nullptr;
        check(game_, dlerror());
        loads++;
#else
        game_ = &frame_game;
#endif
    }

    int loads = 0;

private:
    [[maybe_unused]] void *plugin_ = nullptr;
    const game *game_ = nullptr;
};

class model {
public:
    explicit model(const rules &plan) : plan_(plan), born_(plan.population) {}

    totals run(int frame) {
        for (std::size_t i = 0; i < plan_.turnover(); i++)
            born_[plan_.doomed_seat(frame, i)] = frame;
        totals expected{};
        for (std::size_t seat = 0; seat < born_.size(); seat++)
            expected.distance += position(seat, frame);
        for (std::size_t job = 0; job < plan_.jobs; job++)
            for (std::size_t i = 0; i < neighbours; i++)
                expected.surveyed += position(plan_.neighbour_seat(frame, job, i), frame);
        return expected;
    }

private:
    uint32_t position(std::size_t seat, int frame) const {
        return rules::speed_of(seat, born_[seat]) * (frame - born_[seat] + 1);
    }

    rules plan_;
    std::vector<int> born_;
};

/* The first covers every entity in the order of a walk, and the second the handles as well. */
void print_hashes(world &state, uint64_t level) {
    uint64_t hash = 0;
    auto add = [&](uint64_t value) {
        hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 32;
    };
    for (const entity &each : state.entities.live(0, 1))
        for (std::size_t axis = 0; axis < 4; axis++)
            add(uint64_t{each.position[axis]} << 32 | each.velocity[axis]);
    uint64_t without_handles = hash;
    for (mem::handle<entity> seat : state.seats)
        add(seat.get());
    std::printf("level %" PRIu64 "  state %016" PRIx64 "  with handles %016" PRIx64 "\n", level,
                without_handles, hash);
}

void play(const options &chosen) {
    world state({chosen.entities, chosen.jobs, chosen.seed});
    tbb_workers team;
    game_code code;
    code.load();
    std::vector<double> times;
    for (uint64_t level = 1; level <= chosen.levels; level++) {
        std::vector<mem::handle<entity>> former = state.seats;
        code->load_level(state);
        for (std::size_t seat = 0; level > 1 && seat < former.size(); seat++)
            check(!state.entities.resolve(former[seat]), "a handle outlived its level");
        model reference(state.plan);
        for (int frame = 0; frame < warm_up + static_cast<int>(chosen.frames); frame++) {
            if (frame && chosen.reload && frame % chosen.reload == 0)
                code.load();
            auto start = std::chrono::steady_clock::now();
            totals got = code->run_frame(state, team, frame);
            auto took = std::chrono::steady_clock::now() - start;
            if (frame >= warm_up)
                times.push_back(std::chrono::duration<double, std::milli>(took).count());
            totals expected = reference.run(frame);
            check(got.distance == expected.distance, "an entity was missed, or moved twice");
            check(got.surveyed == expected.surveyed, "a job was lost, or shared its workspace");
        }
        print_hashes(state, level);
        code->end_level(state);
    }
    std::sort(times.begin(), times.end());
    std::printf("%-8s  %zu frames  %d loads  median %6.3f ms  99th percentile %6.3f ms\n", built_on,
                times.size(), code.loads, times[times.size() / 2], times[times.size() * 99 / 100]);
}

} // namespace

int main(int, char **argv) {
    options chosen = parse(argv + 1);
    try {
        int threads = chosen.threads ? static_cast<int>(chosen.threads)
                                     : tbb::this_task_arena::max_concurrency();
        tbb::global_control limit(tbb::global_control::max_allowed_parallelism, threads);
        tbb::task_arena(threads).execute([&] { play(chosen); });
    } catch (const std::exception &error) {
        check(false, error.what());
    }
}
