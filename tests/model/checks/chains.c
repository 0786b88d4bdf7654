/* Two chains share bytes, and whichever lets go last writes to them. */
#include "common.h"
#include <weir/account.h>

static weir_bufpool *buffers;
static weir_chain chains[2];
static char wrapped[4];

static void create_chains(void) {
    static const size_t sizes[] = {256};
    REQUIRE(
        (buffers = weir_bufpool_create(&(weir_bufpool_config){.sizes = sizes, .size_count = 1})));
    weir_chain_init(&chains[0], buffers);
    weir_chain_init(&chains[1], buffers);
}

static void destroy_buffers(void) {
    REQUIRE(weir_bufpool_destroy(buffers) == 0);
}

static void overwrite(void *bytes) {
    REQUIRE(*(char *)bytes == 'x');
    *(char *)bytes = 0;
}

static void share_wrapped_bytes(void) {
    create_chains();
    *wrapped = 'x';
    REQUIRE(weir_chain_wrap(&chains[0], wrapped, sizeof wrapped, overwrite, wrapped) == 0);
    REQUIRE(weir_chain_share(&chains[1], &chains[0], 0, 1) == 0);
}

static void read_and_clear(int index) {
    char byte;
    REQUIRE(weir_chain_peek(&chains[index], 0, &byte, 1) == 1 && byte == 'x');
    weir_chain_clear(&chains[index]);
}

static void they_were_released(void) {
    REQUIRE(!*wrapped);
    destroy_buffers();
}

CHECK(wrapped_bytes_are_released_after_their_last_reader, 2, share_wrapped_bytes, read_and_clear,
      they_were_released)

static weir_buf room;

static void share_a_block_with_room(void) {
    create_chains();
    REQUIRE(weir_chain_add(&chains[0], "x", 1) == 0);
    REQUIRE(weir_chain_reserve(&chains[0], 1, &room) == 0);
    REQUIRE(weir_chain_share(&chains[1], &chains[0], 0, 1) == 0);
}

static void commit_and_reuse_or_read(int index) {
    if (index == 0) {
        /* So that its next release is a hit: the fence of a miss would order the reuse. */
        weir_buf other;
        REQUIRE(weir_buf_acquire(buffers, 1, &other) == 0);
        weir_buf_release(&other);
        model_stall();
        *room.data = 'y';
        REQUIRE(weir_chain_commit(&chains[0], &room, 1) == 0);
    }
    read_and_clear(index);
    if (index == 0) {
        REQUIRE(weir_chain_add(&chains[0], "z", 1) == 0);
        weir_chain_clear(&chains[0]);
    }
}

CHECK(a_commit_that_finds_itself_alone_follows_the_last_reader, 2, share_a_block_with_room,
      commit_and_reuse_or_read, destroy_buffers)

/* A chain has the last byte of the only block that its account may have. Two others have the rest.
 */

enum { FULL = 8 };

static weir_account *account;
static weir_chain refused;
static weir_waiter waiters[2];
static mailbox told;

static void wake_the_chain(weir_waiter *waiter, void *object, int error) {
    REQUIRE(!object && !error);
    if (waiter == waiters)
        post(&told, waiter);
}

static void share_a_full_block(void) {
    static const size_t sizes[] = {FULL};
    REQUIRE(
        (buffers = weir_bufpool_create(&(weir_bufpool_config){.sizes = sizes, .size_count = 1})));
    REQUIRE((account = weir_account_open(buffers, &(weir_account_config){.limit = FULL})));
    weir_chain_init_account(&refused, account);
    REQUIRE(!weir_chain_add(&refused, "xxxxxxxx", FULL));
    for (int i = 0; i < 2; i++) {
        waiters[i] = (weir_waiter){.ready = wake_the_chain};
        REQUIRE(!weir_chain_move(&chains[i], &refused, 3 + (size_t)i));
    }
}

static void refill_or_leave(int index) {
    if (index) {
        read_and_clear(index - 1);
        if (index == 2 && weir_account_notify(account, 1, &waiters[1]) == EINPROGRESS)
            weir_waiter_cancel(&waiters[1]);
        return;
    }
    bool prepends = one_in(2);
    for (int tries = 0; (prepends ? weir_chain_prepend : weir_chain_add)(&refused, "y", 1);
         tries++) {
        REQUIRE(tries < 2); /* one for each holder */
        store_relaxed(&told, NULL);
        if (weir_account_notify(account, 1, waiters))
            collect(&told);
    }
}

static void clear_the_refused(void) {
    weir_chain_clear(&refused);
    weir_account_close(account);
    destroy_buffers();
}

CHECK(a_refused_chain_hears_of_its_last_fellow_holder_leaving, 3, share_a_full_block,
      refill_or_leave, clear_the_refused)
