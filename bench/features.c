/* What a pool does besides acquire and release, each beside the way that a program would do it
 * without one (peer=1): costly objects and waiting. */
#include "harness.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <weir/weir.h>
#include <zlib.h>

static weir_pool *pool;
static void **objects;

static void create(weir_config config) {
    pool = weir_create(&config);
    if (!pool)
        die("weir_create: %s", strerror(errno));
}

INLINE void *got(void *object) {
    if (!object)
        die("no object: %s", strerror(errno));
    escape(object);
    return object;
}

/* Making objects: a lap makes `hold` of them ready for use, and then disposes of them all. */

struct entity {
    float position[3], velocity[3], colour[4];
    uint32_t health, flags;
    uint64_t owner, target;
};

static const struct entity fresh_entity = {.colour = {1, 1, 1, 1}, .health = 100};
static void (*lap)(void);

static int open_stream(void *stream, void *context) {
    (void)context;
    return deflateInit(memset(stream, 0, sizeof(z_stream)), Z_DEFAULT_COMPRESSION) ? ENOMEM : 0;
}

static int reset_stream(void *stream, void *context) {
    (void)context;
    return deflateReset(stream);
}

static void close_stream(void *stream, void *context) {
    (void)context;
    deflateEnd(stream);
}

static void streams_afresh(void) {
    for (size_t i = 0; i < options.hold; i++)
        if (open_stream(objects[i] = got(malloc(sizeof(z_stream))), NULL) != 0)
            die("deflateInit failed");
    for (size_t i = 0; i < options.hold; i++) {
        close_stream(objects[i], NULL);
        free(objects[i]);
    }
}

static void ready_made(void) {
    for (size_t i = 0; i < options.hold; i++)
        objects[i] = got(weir_acquire(pool));
    for (size_t i = 0; i < options.hold; i++)
        weir_release(pool, objects[i]);
}

static void structs_afresh(void) {
    for (size_t i = 0; i < options.hold; i++)
        *(struct entity *)(objects[i] = got(malloc(sizeof(struct entity)))) = fresh_entity;
    escape(objects);
    for (size_t i = 0; i < options.hold; i++)
        free(objects[i]);
}

static void structs_pooled(void) {
    for (size_t i = 0; i < options.hold; i++)
        *(struct entity *)(objects[i] = got(weir_acquire(pool))) = fresh_entity;
    for (size_t i = 0; i < options.hold; i++)
        weir_release(pool, objects[i]);
}

static void clones_pooled(void) {
    if (weir_acquire_many(pool, objects, options.hold) != 0)
        die("weir_acquire_many failed");
    weir_release_many(pool, objects, options.hold);
}

static void repeat_lap(struct worker *worker) {
    lap();
    start_laps(worker);
    do
        lap();
    while (next_lap(worker, 1));
}

static void time_laps(void (*with_weir)(void), void (*without)(void)) {
    if (options.threads != 1)
        die("this workload has one thread");
    lap = options.peer ? without : with_weir;
    objects = scratch(options.hold * sizeof *objects);
    time_team(repeat_lap);
}

static void streams(void) {
    create((weir_config){.object_size = sizeof(z_stream),
                         .construct = open_stream,
                         .reset = reset_stream,
                         .destruct = close_stream});
    time_laps(ready_made, streams_afresh);
}

static void structs(void) {
    create((weir_config){.object_size = sizeof(struct entity)});
    time_laps(structs_pooled, structs_afresh);
}

static void prototypes(void) {
    create((weir_config){.object_size = sizeof(struct entity), .prototype = &fresh_entity});
    time_laps(ready_made, structs_afresh);
}

static void clones(void) {
    create((weir_config){.object_size = sizeof(struct entity), .prototype = &fresh_entity});
    time_laps(clones_pooled, structs_afresh);
}

/* Waiting: the threads share `capacity` objects. An operation waits for one, uses it and gives it
 * back. */

static struct {
    pthread_mutex_t mutex;
    pthread_cond_t not_empty;
    size_t count;
} shared = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0};

static void (*use)(void);
static uint64_t *longest_wait; /* by thread */

static void *wait_for_object(void) {
    void *object;
    if (!options.peer) {
        errno = weir_acquire_timed(pool, WEIR_FOREVER, &object);
        return got(object);
    }
    pthread_mutex_lock(&shared.mutex);
    while (!shared.count)
        pthread_cond_wait(&shared.not_empty, &shared.mutex);
    object = objects[--shared.count];
    pthread_mutex_unlock(&shared.mutex);
    return object;
}

static void give_back(void *object) {
    if (!options.peer) {
        weir_release(pool, object);
        return;
    }
    pthread_mutex_lock(&shared.mutex);
    objects[shared.count++] = object;
    pthread_mutex_unlock(&shared.mutex);
    pthread_cond_signal(&shared.not_empty);
}

static void take_turns(struct worker *worker) {
    uint64_t longest = 0;
    start_laps(worker);
    do {
        uint64_t start = now_ns();
        uint64_t *object = wait_for_object();
        uint64_t waited = *object = now_ns() - start;
        longest = waited > longest ? waited : longest;
        use();
        give_back(object);
    } while (next_lap(worker, 1));
    longest_wait[worker->index] = longest;
}

static void time_waiting(void (*while_held)(void)) {
    if (!options.capacity)
        die("waiting needs a capacity");
    use = while_held;
    create((weir_config){.object_size = options.size, .capacity = options.capacity});
    objects = scratch(options.capacity * sizeof *objects);
    while (shared.count < options.capacity)
        objects[shared.count++] = scratch(options.size);
    longest_wait = scratch(options.threads * sizeof *longest_wait);
    time_team(take_turns);
    uint64_t worst = 0;
    for (size_t i = 0; i < options.threads; i++)
        worst = longest_wait[i] > worst ? longest_wait[i] : worst;
    report("worst", (double)worst);
}

static void compute(void) {
    for (uint64_t end = now_ns() + 1000; now_ns() < end;) {
    }
}

static void yield(void) {
    sched_yield();
}

static void doze(void) {
    nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
}

static void wait_computing(void) {
    time_waiting(compute);
}

static void wait_yielding(void) {
    time_waiting(yield);
}

static void wait_sleeping(void) {
    time_waiting(doze);
}

int main(int argc, char **argv) {
    static const struct workload workloads[] = {
        {"streams", streams},
        {"structs", structs},
        {"prototypes", prototypes},
        {"clones", clones},
        {"wait-computing", wait_computing},
        {"wait-yielding", wait_yielding},
        {"wait-sleeping", wait_sleeping},
    };
    parse_arguments(argc, argv, workloads, COUNT(workloads))->run();
    return 0;
}
