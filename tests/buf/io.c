/* Reading and writing chains, over a pair of sockets. */
#include "buffers.h"
#include "input.h"
#include <criterion/criterion.h>
#include <limits.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>

static weir_bufpool *pool;
static weir_chain chain;
static int ours, theirs;
static unsigned char bytes[300 * KIB];

static void set_up(void) {
    pool = BUFPOOL(.budget = MIB);
    chain = chain_on(pool);
    int pair[2];
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair));
    ours = pair[0];
    theirs = pair[1];
    input_from_seed(bytes, sizeof bytes, 1);
}

static void tear_down(void) {
    weir_chain_clear(&chain);
    destroy_bufpool(pool);
}

TestSuite(io, .init = set_up, .fini = tear_down);

static size_t send_and_read(size_t size) {
    size_t n;
    CHECK_EQ(write(theirs, bytes, size), size);
    CHECK_EQ(weir_chain_read(&chain, ours, 64 * KIB, &n), 0);
    return n;
}

Test(io, a_read_that_gets_nothing_keeps_no_block) {
    size_t n = 1;
    CHECK_EQ(weir_chain_read(&chain, ours, SIZE_MAX, &n), EAGAIN);
    CHECK_EQ(weir_chain_read(&chain, ours, 0, &n), EINVAL);
    CHECK_EQ(weir_chain_read(&chain, -1, 1, &n), EBADF);
    close(theirs);
    n = 1;
    CHECK_EQ(weir_chain_read(&chain, ours, 64 * KIB, &n), 0);
    CHECK(!n && !chain.len && !bytes_of(pool).bytes_in_use);
}

Test(io, one_read_scatters_over_blocks_and_stops_at_max) {
    size_t n;
    CHECK_EQ(write(theirs, bytes, 150000), 150000);
    CHECK_EQ(weir_chain_read(&chain, ours, 10, &n), 0);
    CHECK_EQ(weir_chain_read(&chain, ours, 140000, &n), 0);
    check_bytes(&chain, bytes, 140010);
}

Test(io, tiny_reads_share_a_block) {
    for (int i = 0; i < 1024; i++)
        CHECK_EQ(send_and_read(1), 1);
    CHECK_EQ(bytes_of(pool).bytes_in_use, 1024);
}

Test(io, small_reads_that_are_moved_away_pin_only_small_blocks) {
    weir_chain kept = chain_on(pool);
    CHECK_EQ(send_and_read(1000), 1000);
    CHECK_EQ(bytes_of(pool).bytes_in_use, 1024);
    /* To the very end of the budget, past every point at which one large block would just fit. */
    for (size_t i = 0; i < (MIB - 1024) / 256; i++) {
        CHECK_EQ(weir_chain_move(&kept, &chain, chain.len), 0);
        CHECK_EQ(send_and_read(1), 1);
    }
    weir_chain_clear(&kept);
}

Test(io, a_read_makes_do_with_what_is_left_of_the_budget) {
    weir_chain held = take_all(pool, 256);
    size_t n;
    CHECK_EQ(weir_chain_read(&chain, ours, 1, &n), ENOBUFS);
    weir_chain_consume(&held, 256);
    CHECK_EQ(send_and_read(200), 200);
    CHECK_EQ(send_and_read(200), 56);
    CHECK_EQ(weir_chain_read(&chain, ours, 1, &n), ENOBUFS);
    weir_chain_clear(&held);
    CHECK_EQ(weir_chain_read(&chain, ours, 1000, &n), 0);
    CHECK_EQ(chain.len, 400);
}

Test(io, partial_writes_of_more_than_iov_max_pieces_deliver_every_byte) {
    size_t piece = sizeof bytes / (3 * IOV_MAX), n;
    for (int use_send = 0; use_send < 2; use_send++) {
        for (size_t offset = 0; offset < sizeof bytes; offset += piece) {
            weir_buf buf = take(pool, piece);
            memcpy(buf.data, bytes + offset, piece);
            CHECK_EQ(weir_chain_append(&chain, &buf), 0);
        }
        CHECK(
            !setsockopt(ours, SOL_SOCKET, SO_SNDBUF, &(int){use_send ? 40000 : 5000}, sizeof(int)));
        static unsigned char received[sizeof bytes];
        for (size_t done = 0; chain.len; done += n) {
            CHECK(!(use_send ? weir_chain_send(&chain, ours, 0, &n)
                             : weir_chain_write(&chain, ours, &n)));
            CHECK(n < sizeof bytes && done + n + chain.len == sizeof bytes);
            size_t none;
            CHECK_EQ(weir_chain_write(&chain, ours, &none), chain.len ? EAGAIN : 0);
            CHECK_EQ(read(theirs, received + done, n), n);
        }
        CHECK(!memcmp(received, bytes, sizeof bytes));
    }
}

Test(io, send_to_a_closed_peer_raises_no_signal_and_keeps_the_bytes) {
    signal(SIGPIPE, SIG_DFL);
    append_text(&chain, pool, "unsent");
    close(theirs);
    size_t n;
    CHECK_EQ(weir_chain_send(&chain, ours, 0, &n), EPIPE);
    check_text(&chain, "unsent");
}

static atomic_int signals;

static void count_signal(int number) {
    (void)number;
    signals++;
}

static void *read_then_write(void *unused) {
    size_t n;
    CHECK_EQ(weir_chain_read(&chain, ours, 64 * KIB, &n), 0);
    CHECK_EQ(weir_chain_write(&chain, ours, &n), 0);
    CHECK_EQ(n, 1);
    return unused;
}

static pthread_t start_blocking_read(void) {
    CHECK(!fcntl(ours, F_SETFL, 0));
    pthread_t thread = thread_start(read_then_write, NULL);
    AWAIT(bytes_of(pool).bytes_in_use);
    return thread;
}

static void interrupt_often(pthread_t thread) {
    for (int i = 0; i < 20; i++) {
        int seen = signals;
        pthread_kill(thread, SIGUSR1);
        AWAIT(signals > seen);
    }
}

Test(io, signals_do_not_end_a_read_or_a_write) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count_signal}, NULL);
    while (write(ours, bytes, sizeof bytes) > 0)
        continue;
    pthread_t thread = start_blocking_read();
    interrupt_often(thread);
    CHECK_EQ(write(theirs, "x", 1), 1);
    AWAIT(bytes_of(pool).bytes_in_use == 256);
    interrupt_often(thread);
    while (read(theirs, bytes, sizeof bytes) > 0)
        continue;
    thread_join(thread);
}

static atomic_bool timed_out;

static void *time_out_both_ways(void *unused) {
    size_t n;
    CHECK_EQ(weir_chain_read(&chain, ours, KIB, &n), EAGAIN);
    CHECK(!weir_chain_add(&chain, bytes, 1) && weir_chain_write(&chain, ours, &n) == EAGAIN);
    timed_out = true;
    return unused;
}

Test(io, signals_do_not_put_off_a_sockets_timeout) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count_signal}, NULL);
    while (write(ours, bytes, sizeof bytes) > 0)
        continue;
    const struct timeval timeout = {0, 50000};
    CHECK(!fcntl(ours, F_SETFL, 0));
    CHECK(!setsockopt(ours, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout));
    CHECK(!setsockopt(ours, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout));
    pthread_t thread = thread_start(time_out_both_ways, NULL);
    AWAIT((pthread_kill(thread, SIGUSR1), timed_out));
    thread_join(thread);
}

Test(io, a_cancelled_read_keeps_no_block) {
    pthread_t thread = start_blocking_read();
    pthread_cancel(thread);
    CHECK(thread_join(thread) == PTHREAD_CANCELED);
    CHECK_EQ(bytes_of(pool).bytes_in_use, 0);
}

Test(io, aligned_blocks_suit_o_direct) {
    int file = open(".", O_TMPFILE | O_RDWR | O_DIRECT, 0600);
    if (file < 0)
        cr_skip_test("this file system has no O_DIRECT");
    weir_bufpool *aligned = BUFPOOL(.alignment = 4096);
    weir_chain disk = chain_on(aligned);
    size_t n;
    CHECK_EQ(weir_chain_add(&disk, bytes, sizeof bytes), 0);
    CHECK_EQ(weir_chain_write(&disk, file, &n), 0);
    CHECK_EQ(lseek(file, 0, SEEK_SET), 0);
    do
        CHECK_EQ(weir_chain_read(&disk, file, 84 * KIB, &n), 0);
    while (n);
    check_bytes(&disk, bytes, sizeof bytes);
    weir_chain_clear(&disk);
    destroy_bufpool(aligned);
}

Test(io, a_write_that_fails_midway_succeeds_and_leaves_errno_alone) {
    /* A file that may not grow fails the second call of this write, once the first has worked. */
    int file = memfd_create("file", 0);
    signal(SIGXFSZ, SIG_IGN);
    for (int i = 0; i < 300; i++)
        append_text(&chain, pool, "x");
    struct rlimit before;
    CHECK(!getrlimit(RLIMIT_FSIZE, &before));
    CHECK(!setrlimit(RLIMIT_FSIZE, &(struct rlimit){256, before.rlim_max}));
    size_t n;
    errno = EDOM;
    int error = weir_chain_write(&chain, file, &n), after = errno;
    CHECK(!setrlimit(RLIMIT_FSIZE, &before));
    CHECK(!error && n == 256 && after == EDOM);
}
