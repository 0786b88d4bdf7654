/* What the checks share: a tiny pool that differs from schedule to schedule, and ways to use it.
 *
 * The checks are instrumented as the library is, so two threads that touch one object without the
 * pool ordering them are a data race. */
#ifndef MODEL_COMMON_H
#define MODEL_COMMON_H

#include "base/sync.h"
#include <errno.h>
#include <weir/cache.h>

#define REQUIRE(condition) ((condition) ? (void)0 : model_fail(#condition, MODEL_HERE))

#define CHECK(name, threads, before, thread, after)                                                \
    __attribute__((constructor)) static void name(void) {                                          \
        static const struct check check = {#name, threads, before, thread, after};                 \
        model_register(&check);                                                                    \
    }

/* A timeout that the simulated clock passes in some schedules. */
enum { PATIENCE_NS = 2000000 };

struct object {
    int user;
    bool constructed;
};

extern weir_pool *pool;

/* A number from `least` to `most`. */
int between(int least, int most);
bool one_in(int n);

/* Creates `pool`. Draws the cache size unless it is given, the kind of fence, how objects are
 * marked free, which threads use explicit caches, and where the free objects lie at first. */
void create(weir_config config);
/* The same, but never unchecked or compact, and so with handles. */
void create_checked(weir_config config);
/* The same, but with the flags and the cache size as given. */
void create_as_given(weir_config config);
/* A thread's explicit cache, or NULL. */
weir_cache *cache_of(int thread);
/* Adds hooks that require each object to be constructed once and destructed once, and no more than
 * `capacity` to exist. While `failing_constructs` is above 0, `construct` fails with EDOM. */
weir_config with_hooks(weir_config config);
extern int failing_constructs;

/* Acquire and release, through the thread's explicit cache if it has one. */
struct object *try_take(void);
struct object *take(void);
void give(struct object *object);
/* Writes to the object, and requires that nobody else does. Returns it. */
struct object *use(struct object *object);
/* Takes `n` objects one by one, uses them and gives them back. */
void cycle(int n);
/* Uses an array of objects, and releases it in one call. */
void use_and_release(void **objects, size_t n);
/* Drains the caches and leaves them shut, by asking for the whole capacity. An object is in use. */
void force_a_drain(void);

weir_stats stats(void);
/* Requires that nothing is in use and that exactly the capacity can be acquired; then destroys. */
void nothing_is_lost(void);
/* Requires that nothing is in use, and destroys. */
void destroy(void);
/* Destroys a pool whose objects may still be in use. */
void abandon(void);

/* Carries one pointer to another thread. */
typedef _Atomic(void *) mailbox;
void post(mailbox *box, void *message);
void *collect(mailbox *box);

/* A waiter whose callback uses the object, and posts to `answered`. */
struct asking {
    weir_waiter waiter;
    mailbox answered;
    void *object;
    int error;
};

void asking_init(struct asking *asking);
/* Waits through a callback. If `impatient`, it cancels before long, and may return ETIMEDOUT. Only
 * a pool that `may_give_room` may answer EAGAIN. */
int acquire_by_callback(weir_pool *from, bool impatient, bool may_give_room, void **out);

/* Lets threads take turns with nothing to order them: one adds to `turn` with model_tally(). */
extern int turn;
void await_turn(int awaited);

#endif
