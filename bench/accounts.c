/* What accounts cost in time and memory. With peer=1, the same buffers are taken without one, and
 * with peer=2, through one but inside a mutex. */
#include "harness.h"

#include <weir/account.h>

enum { LAP = 2048, MOST_HELD = 64, LIMIT = 1 << 20 };

static weir_bufpool *pool;
static weir_account_config config = {.limit = LIMIT};
static bool within_tenant;

static weir_bufpool *create_pool(void) {
    weir_bufpool *created = weir_bufpool_create(&(weir_bufpool_config){.budget = options.budget});
    if (!created)
        die("weir_bufpool_create failed");
    return created;
}

static weir_account *open_account(weir_account_config own) {
    weir_account *account = weir_account_open(pool, &own);
    if (!account)
        die("weir_account_open failed");
    return account;
}

INLINE void take(weir_bufpool *from, weir_account *account, weir_buf *buf) {
    if (account ? weir_account_acquire(account, options.size, buf)
                : weir_buf_acquire(from, options.size, buf))
        die("an acquire failed while there was room");
    *buf->data = 1;
    escape(buf->data);
}

INLINE void cycle(struct worker *worker, weir_account *account, pthread_mutex_t *mutex) {
    weir_buf held[MOST_HELD];
    size_t hold = options.hold;
    start_laps(worker);
    do {
        for (size_t done = 0; done < LAP; done += hold) {
            if (mutex)
                pthread_mutex_lock(mutex);
            for (size_t i = 0; i < hold; i++)
                take(pool, account, &held[i]);
            for (size_t i = 0; i < hold; i++)
                weir_buf_release(&held[i]);
            if (mutex)
                pthread_mutex_unlock(mutex);
        }
    } while (next_lap(worker, LAP));
}

static void cycle_without(struct worker *worker) {
    cycle(worker, NULL, NULL);
}

static void cycle_through_own(struct worker *worker) {
    cycle(worker, open_account(config), NULL);
}

static void cycle_inside_a_mutex(struct worker *worker) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    cycle(worker, open_account(config), &mutex);
}

static void with_limit(void) {
    if (options.hold > MOST_HELD || LAP % options.hold)
        die("hold must be a power of two, at most %d", MOST_HELD);
    pool = create_pool();
    if (within_tenant)
        config.parent = open_account((weir_account_config){.limit = options.threads * LIMIT});
    time_team(options.peer == 2 ? cycle_inside_a_mutex
              : options.peer    ? cycle_without
                                : cycle_through_own);
}

static void with_guarantee(void) {
    config.guaranteed = 16 << 10;
    with_limit();
}

static void with_parent(void) {
    within_tenant = true;
    with_limit();
}

/* Connections take turns at one block. As the manual says, `ready` only queues its connection. */

static struct connection {
    weir_waiter waiter;
    weir_account *account;
    struct connection *next;
} *woken, **woken_end = &woken;

static weir_buf the_block;

static void wake(weir_waiter *waiter, void *object, int error) {
    (void)object, (void)error;
    *woken_end = waiter->context;
    woken_end = &(*woken_end)->next;
}

/* Each wants block after block, so it always ends up waiting. Returns how many it got. */
static size_t take_until_refused(struct connection *connection) {
    weir_account *account = connection->account;
    size_t served = 0;
    connection->next = NULL;
    do {
        weir_buf buf;
        if (!(account ? weir_account_acquire(account, options.size, &buf)
                      : weir_buf_acquire(pool, options.size, &buf))) {
            the_block = buf;
            served++;
        }
    } while (!(account ? weir_account_notify(account, options.size, &connection->waiter)
                       : weir_bufpool_notify(pool, options.size, &connection->waiter)));
    return served;
}

static void pass_the_block_on(void) {
    size_t served = 0;
    weir_buf_release(&the_block);
    for (struct connection *connection; (connection = woken);) {
        if (!(woken = connection->next))
            woken_end = &woken;
        served += take_until_refused(connection);
    }
    if (served != 1)
        die("one free block served %zu", served);
}

/* `capacity` is the number of connections. */
static void many_waiters(void) {
    enum { TURNS = 2000 };

    options.budget = options.size;
    pool = create_pool();
    struct connection *connections = scratch(options.capacity * sizeof *connections);
    for (struct connection *each = connections; each < connections + options.capacity; each++) {
        *each = (struct connection){.waiter = {.ready = wake, .context = each},
                                    .account = options.peer ? NULL : open_account(config)};
        take_until_refused(each);
    }
    for (size_t turn = 0; turn < TURNS; turn++)
        pass_the_block_on();
    uint64_t start = now_ns();
    for (size_t turn = 0; turn < options.laps * TURNS; turn++)
        pass_the_block_on();
    report("ns", (double)(now_ns() - start) / (double)(options.laps * TURNS));
}

static void use_once(weir_bufpool *from, weir_account *account) {
    weir_buf buf;
    take(from, account, &buf);
    weir_buf_release(&buf);
}

static void report_each(size_t before, uint64_t start) {
    report("ns", (double)(now_ns() - start) / (double)options.laps);
    report("bytes", (double)(resident_bytes() - before) / (double)options.laps);
}

static void many_accounts(void) {
    pool = create_pool();
    use_once(pool, open_account(config));
    size_t before = resident_bytes();
    uint64_t start = now_ns();
    for (size_t i = 0; i < options.laps; i++)
        use_once(pool, open_account(config));
    report_each(before, start);
}

static void many_pools(void) {
    size_t before = resident_bytes();
    uint64_t start = now_ns();
    for (size_t i = 0; i < options.laps; i++)
        use_once(create_pool(), NULL);
    report_each(before, start);
}

int main(int argc, char **argv) {
    static const struct workload workloads[] = {
        {"limit", with_limit},       {"guarantee", with_guarantee}, {"parent", with_parent},
        {"accounts", many_accounts}, {"pools", many_pools},         {"waiters", many_waiters},
    };
    parse_arguments(argc, argv, workloads, COUNT(workloads))->run();
    return 0;
}
