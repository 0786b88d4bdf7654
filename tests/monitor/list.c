/* weir_each_pool(), and what its visitor and other threads may do meanwhile. */
#include "cases.h"
#include "pools.h"
#include <sys/wait.h>
#include <weir/buf.h>
#include <weir/monitor.h>

static weir_pool *pools[3];
static char seen[64];

static void create_abc(void) {
    pools[0] = CREATE(.name = "a");
    pools[1] = CREATE(.name = "b");
    pools[2] = CREATE(.name = "c");
}

static int note_name(const weir_listing *listing, void *context) {
    (void)context;
    size_t length = strlen(seen);
    snprintf(seen + length, sizeof seen - length, "%s,", listing->name);
    return 0;
}

static void check_visits(int (*visit)(const weir_listing *, void *), const char *names) {
    seen[0] = 0;
    CHECK_EQ(weir_each_pool(visit, NULL), 0);
    CHECK(!strcmp(seen, names));
}

static int destroy_shown(const weir_listing *listing, void *context) {
    note_name(listing, context);
    destroy(listing->pool);
    return 0;
}

static int copy_listing(const weir_listing *listing, void *copy) {
    *(weir_listing *)copy = *listing;
    errno = EDOM;
    return 7;
}

static void pools_are_shown_oldest_first(void) {
    check_visits(note_name, "");
    create_abc();
    CREATE(.name = NULL);
    destroy(pools[0]);
    check_visits(note_name, "b,c,,");

    weir_listing first;
    errno = ERANGE;
    CHECK_EQ(weir_each_pool(copy_listing, &first), 7);
    CHECK_EQ(errno, ERANGE);
    CHECK(first.kind == WEIR_KIND_POOL && first.pool == pools[1] && first.id == 2);
    CHECK_EQ(weir_each_pool(NULL, NULL), EINVAL);
    check_visits(destroy_shown, "b,c,,");
    check_visits(note_name, "");
}

static int list_and_construct(void *object, void *context) {
    (void)object, (void)context;
    check_visits(note_name, "");
    return 0;
}

static void list_and_destruct(void *object, void *context) {
    list_and_construct(object, context);
}

static void a_pool_is_shown_only_while_it_is_whole(void) {
    destroy(CREATE(.initial = 1, .construct = list_and_construct, .destruct = list_and_destruct));
}

static int replace_b(const weir_listing *listing, void *context) {
    if (listing->pool == pools[0])
        destroy(pools[1]);
    CREATE(.name = "new");
    return note_name(listing, context);
}

static void a_visitor_may_create_and_destroy_others(void) {
    create_abc();
    check_visits(replace_b, "a,c,");
    check_visits(destroy_shown, "a,c,new,new,");
}

static int destroy_all_inside(const weir_listing *listing, void *context) {
    note_name(listing, context);
    return weir_each_pool(destroy_shown, NULL);
}

static void visits_may_nest(void) {
    create_abc();
    check_visits(destroy_all_inside, "a,a,b,c,");
}

static atomic_int visitors, destroyed;
static atomic_bool may_leave;

static int linger(const weir_listing *listing, void *context) {
    (void)context;
    visitors++;
    AWAIT(may_leave);
    CHECK(!destroyed);
    use_once(listing->pool);
    return 1;
}

static void *visit_slowly(void *unused) {
    CHECK_EQ(weir_each_pool(linger, NULL), 1);
    return unused;
}

static void *destroy_on_thread(void *pool) {
    destroy(pool);
    destroyed = true;
    return NULL;
}

static bool a_is_listed(void) {
    seen[0] = 0;
    weir_each_pool(note_name, NULL);
    return seen[0] == 'a';
}

static void a_destroy_waits_for_every_visitor(void) {
    create_abc();
    pthread_t first = thread_start(visit_slowly, NULL), second = thread_start(visit_slowly, NULL);
    AWAIT(visitors == 2);
    pthread_t destroyer = thread_start(destroy_on_thread, pools[0]);
    AWAIT(!a_is_listed());
    pthread_cancel(destroyer);
    check_visits(destroy_shown, "b,c,"); /* nobody else is held up */
    may_leave = true;
    thread_join(first), thread_join(second), thread_join(destroyer);
    CHECK(destroyed);
}

static pid_t child = -1;

static int fork_at_b(const weir_listing *listing, void *context) {
    if (listing->pool == pools[1])
        child = fork();
    return note_name(listing, context);
}

static void a_child_goes_on_with_its_own_visit_and_forgets_others(void) {
    create_abc();
    pthread_t other = thread_start(visit_slowly, NULL);
    AWAIT(visitors == 1);
    check_visits(fork_at_b, "a,b,c,");
    if (!child) {
        check_visits(destroy_shown, "a,b,c,");
        _exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && !status);
    may_leave = true;
    thread_join(other);
    check_visits(destroy_shown, "a,b,c,");
}

MAIN(CASE(pools_are_shown_oldest_first), CASE(a_pool_is_shown_only_while_it_is_whole),
     CASE(a_visitor_may_create_and_destroy_others), CASE(visits_may_nest),
     CASE(a_destroy_waits_for_every_visitor),
     CASE(a_child_goes_on_with_its_own_visit_and_forgets_others))
