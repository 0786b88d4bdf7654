/* Buffer rings, against the real kernel. */
#include <weir/uring.h>

#include <criterion/criterion.h>
#include <liburing.h>
#include <string.h>
#include <sys/socket.h>

#include "refusal.h"

enum { GROUP = 7, SIZE = 1024, ENTRIES = 4, BLOCKS = 6 };

static struct io_uring ring;
static weir_bufpool *pool;
static weir_uring *uring;
static int ours, theirs;

/* From the kernel's interface, which an older liburing's headers lack. */
enum { RECV_BUNDLE = 1 << 4, FEAT_BUNDLE = 1 << 14, PBUF_RING_INC = 2 };

static uint16_t ring_flags;

/* Takes the place of liburing's, so that a test can have a ring consumed incrementally. */
int io_uring_register_buf_ring(struct io_uring *ring, struct io_uring_buf_reg *reg,
                               unsigned int flags) {
    (void)flags;
    memcpy(&reg->bgid + 1, &ring_flags, sizeof ring_flags); /* the field has had two names */
    long result = syscall(SYS_io_uring_register, ring->ring_fd, IORING_REGISTER_PBUF_RING, reg, 1);
    return result < 0 ? -errno : 0;
}

static void set_up(void) {
    int refusal = uring_refusal();
    if (refusal)
        cr_skip_test("the kernel or a sandbox refuses io_uring: %s", strerror(refusal));
    cr_assert_eq(io_uring_queue_init(16, &ring, 0), 0);
    pool = weir_bufpool_create(&(weir_bufpool_config){
        .sizes = (size_t[]){SIZE}, .size_count = 1, .budget = BLOCKS * SIZE});
    cr_assert_not_null(pool);
    uring = weir_uring_create(&ring, pool, GROUP, ENTRIES, SIZE);
    cr_assert_not_null(uring, "%s", strerror(errno));
    int pair[2];
    cr_assert_eq(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair), 0);
    ours = pair[0];
    theirs = pair[1];
}

/* Called by each test: Criterion does not fail a test for an assertion in its `fini`. */
static void nothing_is_left(void) {
    cr_assert_eq(weir_uring_destroy(uring), 0);
    io_uring_queue_exit(&ring);
    cr_assert_eq(weir_bufpool_destroy(pool), 0);
}

TestSuite(uring, .init = set_up, .timeout = 60);

static uint64_t blocks_in_use(void) {
    weir_bufpool_stats stats;
    weir_bufpool_get_stats(pool, &stats);
    return stats.bytes_in_use / SIZE;
}

static unsigned refill(int expected) {
    unsigned available = 99;
    cr_assert_eq(weir_uring_refill(uring, &available), expected);
    return available;
}

static void start_receive(int flags, unsigned options) {
    struct io_uring_sqe *sqe = io_uring_get_sqe(&ring);
    io_uring_prep_recv(sqe, ours, NULL, 0, flags);
    io_uring_sqe_set_flags(sqe, IOSQE_BUFFER_SELECT);
    sqe->buf_group = GROUP;
    sqe->ioprio = options;
    cr_assert_eq(io_uring_submit(&ring), 1);
}

static const struct io_uring_cqe *completion(void) {
    static struct io_uring_cqe copy;
    struct io_uring_cqe *cqe;
    cr_assert_eq(io_uring_wait_cqe(&ring, &cqe), 0);
    copy = *cqe;
    io_uring_cqe_seen(&ring, cqe);
    return &copy;
}

static void send_number(unsigned number) {
    cr_assert_eq(write(theirs, &number, sizeof number), sizeof number);
}

static bool holds(const weir_buf *buf, unsigned number) {
    return buf->len == sizeof number && memcmp(buf->data, &number, sizeof number) == 0;
}

static weir_buf take_number(unsigned number) {
    const struct io_uring_cqe *cqe = completion();
    weir_buf buf;
    cr_assert_eq(weir_uring_take(uring, cqe, &buf), 0, "result %d", cqe->res);
    cr_assert(holds(&buf, number));
    return buf;
}

static weir_buf pass_number(unsigned number) {
    send_number(number);
    start_receive(0, 0);
    return take_number(number);
}

Test(uring, an_accounts_limit_bounds_a_ring_and_what_was_taken_from_it) {
    cr_assert_eq(weir_uring_destroy(uring), 0);
    cr_assert(!weir_uring_create_with_account(&ring, NULL, GROUP, ENTRIES, SIZE) &&
              errno == EINVAL);
    weir_account *account = weir_account_open(pool, &(weir_account_config){.limit = 2 * SIZE});
    weir_account *owner = weir_account_open(pool, &(weir_account_config){0});
    uring = weir_uring_create_with_account(&ring, account, GROUP, ENTRIES, SIZE);
    cr_assert_not_null(uring);
    weir_buf buf = pass_number(1);
    cr_assert_eq(refill(ENOBUFS), 1);
    cr_assert_eq(weir_account_refused_by(account), account);
    cr_assert_eq(weir_account_adopt(owner, &buf), 0);
    cr_assert_eq(refill(ENOBUFS), 2);
    cr_assert_eq(blocks_in_use(), 3);
    weir_buf_release(&buf);
    nothing_is_left();
}

Test(uring, posted_buffers_count_against_the_budget_until_the_ring_is_destroyed) {
    cr_assert_eq(blocks_in_use(), ENTRIES);
    cr_assert_eq(refill(0), ENTRIES);
    cr_assert_eq(blocks_in_use(), ENTRIES);
    nothing_is_left();
}

Test(uring, a_taken_buffer_is_never_written_again_even_as_the_tail_wraps) {
    weir_buf kept = pass_number(123456789);
    for (unsigned i = 0; i < 66000; i++) {
        weir_buf buf = pass_number(i);
        weir_buf_release(&buf);
        if (i % 3 == 0)
            cr_assert_eq(refill(0), ENTRIES);
    }
    cr_assert(holds(&kept, 123456789));
    weir_buf_release(&kept);
    nothing_is_left();
}

Test(uring, a_taken_buffer_outlives_the_ring_whose_group_is_then_free) {
    weir_buf buf = pass_number(1);
    cr_assert_eq(weir_uring_destroy(uring), 0);
    cr_assert_eq(blocks_in_use(), 1);
    uring = weir_uring_create(&ring, pool, GROUP, ENTRIES, SIZE);
    cr_assert_not_null(uring);
    weir_buf next = pass_number(2);
    cr_assert(holds(&buf, 1));
    weir_buf_release(&buf);
    weir_buf_release(&next);
    nothing_is_left();
}

static void count_call(weir_waiter *waiter, void *object, int error) {
    cr_assert(!object && !error);
    ++*(int *)waiter->context;
}

Test(uring, a_spent_budget_ends_a_multishot_receive_and_no_data_is_lost) {
    weir_buf held[BLOCKS];
    start_receive(0, IORING_RECV_MULTISHOT);
    for (unsigned i = 0; i < BLOCKS; i++) {
        send_number(i);
        held[i] = take_number(i);
        unsigned left = BLOCKS - 1 - i;
        cr_assert_eq(refill(left < ENTRIES ? ENOBUFS : 0), left < ENTRIES ? left : ENTRIES);
    }
    send_number(BLOCKS);
    const struct io_uring_cqe *cqe = completion();
    weir_buf last;
    cr_assert_eq(cqe->res, -ENOBUFS);
    cr_assert_not(cqe->flags & IORING_CQE_F_MORE);
    cr_assert_eq(weir_uring_take(uring, cqe, &last), ENODATA);

    int calls = 0;
    weir_waiter waiter = {.ready = count_call, .context = &calls};
    cr_assert_eq(weir_bufpool_notify(pool, SIZE, &waiter), EINPROGRESS);
    for (unsigned i = 0; i < BLOCKS; i++)
        weir_buf_release(&held[i]);
    cr_assert_eq(calls, 1);
    cr_assert_eq(refill(0), ENTRIES);
    start_receive(0, 0);
    last = take_number(BLOCKS);
    weir_buf_release(&last);
    nothing_is_left();
}

Test(uring, a_ring_starts_short_if_the_budget_is) {
    weir_uring *second = weir_uring_create(&ring, pool, GROUP + 1, 32768, SIZE);
    cr_assert_not_null(second);
    unsigned available;
    cr_assert_eq(weir_uring_refill(second, &available), ENOBUFS);
    cr_assert_eq(available, BLOCKS - ENTRIES);
    cr_assert_eq(weir_uring_destroy(second), 0);
    nothing_is_left();
}

Test(uring, a_truncated_message_is_no_longer_than_its_buffer) {
    static const char message[2 * SIZE];
    cr_assert_eq(write(theirs, message, sizeof message), sizeof message);
    start_receive(MSG_TRUNC, 0);
    const struct io_uring_cqe *cqe = completion();
    weir_buf buf;
    cr_assert_eq(cqe->res, sizeof message);
    cr_assert_eq(weir_uring_take(uring, cqe, &buf), 0);
    cr_assert_eq(buf.len, SIZE);
    weir_buf_release(&buf);
    nothing_is_left();
}

static unsigned char stream[64 * SIZE];

static void use_bundles_on_a_stream(void) {
    if (!(ring.features & FEAT_BUNDLE))
        cr_skip_test("bundles need Linux 6.10");
    int pair[2];
    cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
    ours = pair[0];
    theirs = pair[1];
    for (size_t i = 0; i < sizeof stream; i++)
        stream[i] = (unsigned char)(i % 251);
}

/* Passes the stream in writes of many sizes. Returns how many completions held several buffers. */
static int pass_stream(unsigned options) {
    static unsigned char copy[sizeof stream];
    int bundles = 0;
    for (size_t sent = 0, size = 1; sent + size <= sizeof stream; size = (size + 512) % 4093 + 1) {
        cr_assert_eq(write(theirs, stream + sent, size), size);
        weir_chain chain = {0};
        while (chain.len < size) {
            weir_uring_refill(uring, NULL);
            start_receive(0, options);
            const struct io_uring_cqe *cqe = completion();
            size_t before = chain.len;
            weir_buf buf;
            int error = weir_uring_take(uring, cqe, &buf);
            if (error == EMSGSIZE) {
                bundles++;
                cr_assert(!buf.data && weir_uring_take(uring, cqe, &buf) == EMSGSIZE);
                cr_assert_eq(weir_uring_take_bundle(uring, cqe, &chain), 0);
            } else {
                cr_assert_eq(error, 0, "result %d", cqe->res);
                cr_assert_eq(weir_chain_append(&chain, &buf), 0);
            }
            cr_assert_eq(chain.len - before, cqe->res);
        }
        cr_assert_eq(weir_chain_peek(&chain, 0, copy, sizeof copy), size);
        cr_assert_arr_eq(copy, stream + sent, size);
        weir_chain_clear(&chain);
        sent += size;
    }
    cr_assert_eq(refill(0), ENTRIES);
    cr_assert_eq(blocks_in_use(), ENTRIES);
    return bundles;
}

Test(uring, a_bundle_is_refused_as_one_buffer_and_is_then_still_whole) {
    use_bundles_on_a_stream();
    cr_assert_gt(pass_stream(RECV_BUNDLE), 0);
    nothing_is_left();
}

Test(uring, a_ring_that_is_consumed_incrementally_gives_each_byte_once) {
    use_bundles_on_a_stream();
    cr_assert_eq(weir_uring_destroy(uring), 0);
    ring_flags = PBUF_RING_INC;
    uring = weir_uring_create(&ring, pool, GROUP, ENTRIES, SIZE);
    if (!uring && errno == ENOSYS)
        cr_skip_test("incremental rings need Linux 6.12");
    cr_assert_eq(pass_stream(0), 0);
    cr_assert_gt(pass_stream(RECV_BUNDLE), 0);
    nothing_is_left();
}

Test(uring, a_multishot_receive_of_bundles_loses_nothing) {
    use_bundles_on_a_stream();
    cr_assert_eq(write(theirs, stream, sizeof stream), sizeof stream);
    weir_chain chain = {0};
    bool armed = false;
    for (size_t done = 0; done < sizeof stream || armed;) {
        if (done == sizeof stream)
            shutdown(theirs, SHUT_WR);
        if (!armed)
            start_receive(0, RECV_BUNDLE | IORING_RECV_MULTISHOT);
        const struct io_uring_cqe *cqe = completion();
        armed = cqe->flags & IORING_CQE_F_MORE;
        int error = weir_uring_take_bundle(uring, cqe, &chain);
        cr_assert(cqe->res > 0 ? !error && chain.len == (size_t)cqe->res : !chain.len);
        unsigned char copy[ENTRIES * SIZE];
        size_t n = weir_chain_peek(&chain, 0, copy, sizeof copy);
        cr_assert(memcmp(copy, stream + done, n) == 0);
        done += n;
        weir_chain_clear(&chain);
        cr_assert_eq(refill(0), ENTRIES);
    }
    nothing_is_left();
}

Test(uring, a_truncated_message_that_looks_like_a_bundle_costs_no_buffer) {
    if (!(ring.features & FEAT_BUNDLE))
        cr_skip_test("bundles need Linux 6.10");
    for (unsigned round = 0; round < 3 * ENTRIES; round++) {
        cr_assert_eq(write(theirs, stream, SIZE + 1), SIZE + 1);
        send_number(round);
        start_receive(MSG_TRUNC, 0);
        struct io_uring_cqe cut = *completion();
        start_receive(MSG_TRUNC, 0);
        weir_buf buf;
        cr_assert_eq(weir_uring_take(uring, &cut, &buf), EMSGSIZE);
        buf = take_number(round);
        weir_buf_release(&buf);
        cr_assert_eq(blocks_in_use(), ENTRIES - 2);
        cr_assert_eq(refill(0), ENTRIES);
    }
    nothing_is_left();
}

/* Whether an error carries a buffer depends on the kernel's version, so these are made by hand. */
static int take_made_up(int result, unsigned id, weir_buf *out) {
    struct io_uring_cqe cqe = {.res = result,
                               .flags = IORING_CQE_F_BUFFER | id << IORING_CQE_BUFFER_SHIFT};
    return weir_uring_take(uring, &cqe, out);
}

Test(uring, a_buffer_that_a_failure_names_is_kept_while_the_kernel_may_use_it) {
    const int results[] = {0, -ECONNRESET};
    for (unsigned i = 0; i < 4; i++) {
        bool already_reused = i / 2;
        send_number(i);
        if (already_reused)
            start_receive(0, 0);
        weir_buf buf;
        cr_assert(take_made_up(results[i % 2], i, &buf) == 0 && !buf.len);
        cr_assert_eq(refill(0), ENTRIES);
        if (!already_reused)
            start_receive(0, 0);
        buf = take_number(i);
        weir_buf_release(&buf);
    }
    nothing_is_left();
}

Test(uring, a_buffer_that_a_failure_has_used_up_is_replaced) {
    weir_chain chain = {0};
    for (unsigned i = 0; i < 3 * ENTRIES; i++) {
        send_number(i);
        start_receive(0, 0);
        struct io_uring_cqe failed = *completion();
        cr_assert_gt(failed.res, 0);
        failed.res = i % 2 ? 0 : -ECONNRESET;
        weir_buf buf;
        cr_assert_eq(i % 3 ? weir_uring_take(uring, &failed, &buf)
                           : weir_uring_take_bundle(uring, &failed, &chain),
                     0);
        cr_assert(refill(0) == ENTRIES && blocks_in_use() == ENTRIES && !chain.len);
    }
    nothing_is_left();
}

/* Three receives complete. The first is made to look like a bundle of its own buffer and the
 * third's, as a worker thread can leave them; or like a sound one, before a completion of another
 * group. */
Test(uring, a_bundle_does_not_get_a_buffer_that_a_later_completion_names) {
    use_bundles_on_a_stream();
    for (int scattered = 0; scattered < 2; scattered++) {
        cr_assert_eq(weir_uring_destroy(uring), 0);
        cr_assert((uring = weir_uring_create(&ring, pool, GROUP, ENTRIES, SIZE)));
        struct io_uring_cqe *cqes[3];
        for (int i = 0; i < 2 + scattered; i++) {
            cr_assert_eq(write(theirs, stream, SIZE), SIZE);
            start_receive(0, 0);
        }
        cr_assert_eq(io_uring_peek_batch_cqe(&ring, cqes, 3), 2 + scattered);
        cqes[0]->res = 2 * SIZE;
        if (scattered)
            cqes[2]->flags = 0;
        weir_chain chain = {0};
        cr_assert_eq(weir_uring_take_bundle(uring, cqes[0], &chain), scattered ? EINVAL : 0);
        cr_assert_eq(chain.len, scattered ? 0 : 2 * SIZE);
        weir_chain_clear(&chain);
        io_uring_cq_advance(&ring, 2 + scattered);
    }
    nothing_is_left();
}

Test(uring, a_completion_that_names_no_posted_buffer_is_refused) {
    weir_buf buf, again;
    cr_assert_eq(take_made_up(1, 0, &buf), 0);
    again = buf;
    cr_assert_eq(take_made_up(1, 0, &again), EINVAL);
    cr_assert_null(again.data);
    cr_assert_eq(take_made_up(1, ENTRIES, &again), EINVAL);
    weir_buf_release(&buf);

    weir_chain chain = {0};
    struct io_uring_cqe too_long = {.res = (ENTRIES - 1) * SIZE + 1,
                                    .flags = IORING_CQE_F_BUFFER | 1 << IORING_CQE_BUFFER_SHIFT};
    cr_assert_eq(weir_uring_take_bundle(uring, &too_long, &chain), EINVAL);
    cr_assert(chain.len == 0 && blocks_in_use() == ENTRIES - 1);
    nothing_is_left();
}

static int create_error(uint16_t group, unsigned entries, size_t size) {
    cr_assert_null(weir_uring_create(&ring, pool, group, entries, size));
    int error = errno;
    cr_assert_eq(blocks_in_use(), ENTRIES);
    return error;
}

Test(uring, bad_arguments_are_refused_and_leak_nothing) {
    cr_assert_eq(create_error(1, 0, SIZE), EINVAL);
    cr_assert_eq(create_error(1, 3, SIZE), EINVAL);
    cr_assert_eq(create_error(1, 65536, SIZE), EINVAL);
    cr_assert_eq(create_error(1, 1, 0), EINVAL);
    cr_assert_eq(create_error(1, 1, SIZE_MAX), EINVAL);
    cr_assert_eq(create_error(1, 1, SIZE + 1), EMSGSIZE);
    cr_assert_eq(create_error(GROUP, 1, SIZE), EEXIST);
    cr_assert_eq(weir_uring_destroy(NULL), 0);
    nothing_is_left();
}

Test(uring, refill_reports_a_shutdown) {
    weir_buf buf = pass_number(1);
    weir_buf_release(&buf);
    weir_bufpool_shutdown(pool);
    cr_assert_eq(refill(ECANCELED), ENTRIES - 1);
    nothing_is_left();
}

Test(uring, a_kernel_without_buffer_rings_gives_enosys) {
    cr_assert(refuse_system_call(SYS_io_uring_register, EINVAL));
    cr_assert_eq(create_error(1, 1, SIZE), ENOSYS);
}

Test(uring, a_sandbox_gives_eperm_and_buffers_that_the_kernel_knows_are_kept) {
    cr_assert(refuse_system_call(SYS_io_uring_register, EPERM));
    cr_assert_eq(create_error(1, 1, SIZE), EPERM);
    cr_assert_eq(weir_uring_destroy(uring), EPERM);
    cr_assert_eq(blocks_in_use(), ENTRIES);
}
