/* Callbacks that a guest must run: a copy of the library that is called for a pool which another
 * copy has created. The plugin that $PLUGIN names has one copy, and the program the other. */
#include "cases.h"
#include "copy.h"
#include "pools.h"
#include <dlfcn.h>
#include <weir/group.h>

static struct copy *load_plugin(void) {
    void *plugin = dlopen(getenv("PLUGIN"), RTLD_NOW);
    CHECK(plugin);
    struct copy *copy = dlsym(plugin, "plugin_copy");
    CHECK(copy && copy->create != weir_create);
    return copy;
}

static int succeed(void *object, void *context) {
    (void)object, (void)context;
    return 0;
}

static int spoil(void *object, void *context) {
    (void)object, (void)context;
    return 1;
}

static void a_guest_tells_a_callback_of_room(void) {
    struct request request;
    weir_pool *pool = CREATE(.construct = succeed, .reset = spoil, .capacity = 1);
    void *object = acquire(pool);
    request_queue(&request, pool);
    CHECK_EQ(load_plugin()->release(pool, object), 0);
    CHECK(request.answers == 1 && request.error == EAGAIN);
    weir_waiter_cancel(&request.waiter);
    destroy(pool);
}

static int construct_at_once(weir_pool *pool, void *object, void *context) {
    (void)context;
    return weir_constructed(pool, object, 0);
}

static void a_guest_starts_a_construction_for_a_waiter(void) {
    struct request request;
    weir_pool *pool = CREATE(.start_construct = construct_at_once, .reset = spoil, .capacity = 1);
    void *object = acquire(pool);
    request_queue(&request, pool);
    CHECK_EQ(load_plugin()->release(pool, object), 0);
    CHECK(request.answers == 1 && request.object);
    release(pool, request.object);
    destroy(pool);
}

static void a_group_gives_a_turn_to_another_copys_member(void) {
    struct request request;
    weir_group *group = weir_group_create(&(weir_group_config){.capacity = 1});
    weir_pool *ours = CREATE(.group = group);
    weir_pool *theirs = load_plugin()->create(&(weir_config){.object_size = 64, .group = group});
    CHECK(group && theirs);
    void *object = acquire(ours);
    request_queue(&request, theirs);
    release(ours, object);
    CHECK(request.answers == 1 && request.object);
    release(theirs, request.object);
    destroy(theirs);
    destroy(ours);
    CHECK_EQ(weir_group_destroy(group), 0);
}

static weir_pool *relayed;
static int depth, relays;

static void relay(weir_waiter *waiter, void *object, int error) {
    (void)waiter;
    CHECK(!error && !depth++);
    release(relayed, object);
    depth--;
    relays++;
}

/* Each release of such a pool goes through its screen. */
static void a_guest_runs_no_callback_inside_another(void) {
    weir_waiter waiters[] = {{.ready = relay}, {.ready = relay}, {.ready = relay}};
    relayed =
        load_plugin()->create(&(weir_config){.object_size = 64, .capacity = 1, .flags = WEIR_FIFO});
    CHECK(relayed);
    void *object = acquire(relayed), *none;
    for (size_t i = 0; i < LENGTH(waiters); i++)
        CHECK_EQ(weir_acquire_async(relayed, &waiters[i], &none), EINPROGRESS);
    CHECK_EQ(weir_set_capacity(relayed, 2), 0);
    CHECK_EQ(relays, LENGTH(waiters));
    release(relayed, object);
    destroy(relayed);
}

static void destroy_heap(weir_waiter *waiter, void *object, int error) {
    CHECK(!object && !error);
    weir_heap_destroy(waiter->context);
    waiter->context = NULL;
}

/* The free leaves more pages than there is room for, and the heap's own copy gives those back. */
static void a_guest_has_finished_with_a_heap_before_its_callback_runs(void) {
    weir_heap *heap = weir_heap_create(&(weir_heap_config){.budget = 16 << 20});
    CHECK(heap);
    void *block = weir_alloc(heap, 8 << 20);
    CHECK(block && weir_alloc(heap, 4 << 20) && !weir_heap_set_budget(heap, 6 << 20));
    weir_waiter waiter = {.ready = destroy_heap, .context = heap};
    CHECK_EQ(weir_heap_notify(heap, 64, &waiter), EINPROGRESS);
    CHECK_EQ(load_plugin()->free_block(heap, block), 0);
    CHECK(!waiter.context);
}

MAIN(CASE(a_guest_has_finished_with_a_heap_before_its_callback_runs),
     CASE(a_guest_tells_a_callback_of_room), CASE(a_guest_starts_a_construction_for_a_waiter),
     CASE(a_group_gives_a_turn_to_another_copys_member),
     CASE(a_guest_runs_no_callback_inside_another))
