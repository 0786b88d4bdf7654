/* What chains ask of the system, seen by wrapping its calls. */
#include "buffers.h"
#include "cases.h"
#include <sys/mman.h>
#include <sys/socket.h>

/* The linker's --wrap gives these their names. */
static size_t calls;
static char *list; /* the last block from malloc() */
static size_t list_size;

#define COUNTED(type, name, parameters, arguments)                                                 \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters {                                                                \
        calls++;                                                                                   \
        return __real_##name arguments;                                                            \
    }

COUNTED(ssize_t, readv, (int fd, struct iovec *vector, int count), (fd, vector, count))
COUNTED(ssize_t, writev, (int fd, struct iovec *vector, int count), (fd, vector, count))
COUNTED(int, getsockopt, (int fd, int level, int name, void *value, socklen_t *size),
        (fd, level, name, value, size))

static void (*after_peek)(void);

ssize_t __real_recvmsg(int fd, struct msghdr *message, int flags);

ssize_t __wrap_recvmsg(int fd, struct msghdr *message, int flags) {
    calls += !after_peek;
    ssize_t n = __real_recvmsg(fd, message, flags);
    if (after_peek && flags & MSG_PEEK)
        after_peek();
    return n;
}

void *__real_malloc(size_t size);

void *__wrap_malloc(size_t size) {
    list_size = size;
    return list = __real_malloc(size);
}

static size_t calls_to_echo(weir_chain *chain, const int ends[2], size_t max) {
    size_t before = calls, n;
    CHECK(!weir_chain_write(chain, ends[1], &n) && !weir_chain_read(chain, ends[0], max, &n));
    check_text(chain, "hello");
    return calls - before;
}

static void a_stream_takes_one_call_each_way(void) {
    weir_chain chain = chain_on(BUFPOOL(.budget = 4 * MIB));
    CHECK_EQ(weir_chain_add(&chain, "hello", 5), 0);
    int ends[2];
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    CHECK_EQ(calls_to_echo(&chain, ends, 5), 2);
    CHECK_EQ(calls_to_echo(&chain, ends, SIZE_MAX), 2);
    CHECK(!pipe(ends));
    CHECK_EQ(calls_to_echo(&chain, ends, KIB), 3); /* finds that it is no socket */
    CHECK_EQ(calls_to_echo(&chain, ends, KIB), 2);
}

off_t __wrap_lseek64(void) {
    errno = ESPIPE;
    return -1;
}

/* Unable to seek, /dev/zero stands in for a device such as tun(4). */
static void a_device_is_not_read_with_too_little_room(void) {
    weir_bufpool *pool = BUFPOOL(.budget = 4 * KIB);
    weir_chain chain = chain_on(pool), held = take_all(pool, KIB);
    weir_chain_consume(&held, KIB);
    int device = open("/dev/zero", O_RDONLY);
    size_t n;
    CHECK_EQ(weir_chain_read(&chain, device, 1500, &n), ENOBUFS);
    weir_chain_consume(&held, KIB);
    CHECK(!weir_chain_read(&chain, device, 1500, &n) && n == 1500);
    CHECK_EQ(weir_chain_read(&chain, device, 8 * KIB, &n), EINVAL);
}

static weir_bufpool *short_pool;
static int datagrams[2];
static atomic_size_t delivered;

static void *read_until_refused(void *unused) {
    weir_chain chain = chain_on(short_pool);
    int error;
    for (size_t n; !(error = weir_chain_read(&chain, datagrams[0], 64 * KIB, &n)); delivered++)
        weir_chain_clear(&chain);
    CHECK_EQ(error, ENOBUFS);
    return unused;
}

static void let_the_other_in(void) {
    usleep(200);
}

static void two_readers_that_are_short_of_room_lose_no_datagram(void) {
    static char bytes[32 * KIB];
    short_pool = BUFPOOL(.budget = 80 * KIB);
    weir_buf held = take(short_pool, 64 * KIB);
    CHECK(!socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, datagrams));
    after_peek = let_the_other_in;
    for (size_t round = 1; round <= 20; round++) {
        CHECK(send(datagrams[1], bytes, 1, 0) > 0 &&
              send(datagrams[1], bytes, sizeof bytes, 0) > 0);
        pthread_t other = thread_start(read_until_refused, NULL);
        read_until_refused(NULL);
        thread_join(other);
        CHECK(delivered <= round);
        while (recv(datagrams[0], bytes, sizeof bytes, 0) == 1)
            delivered++;
        CHECK_EQ(delivered, round);
    }
    weir_buf_release(&held);
}

enum { PIECES = 100000 };

static weir_chain long_chain(void) {
    weir_chain chain = {0};
    weir_buf buf = take(BUFPOOL(.budget = 0), 2);
    memcpy(buf.data, "ab", 2);
    for (size_t i = 0; i < PIECES; i++) {
        weir_buf piece = slice_of(&buf, 0, 2);
        CHECK_EQ(weir_chain_append(&chain, &piece), 0);
    }
    return chain;
}

static void the_list_shrinks_with_the_chain(void) {
    weir_chain chain = long_chain();
    CHECK(list_size > PIECES);
    weir_chain_consume(&chain, chain.len - 3);
    CHECK(list_size <= 2 * KIB);
    check_text(&chain, "bab");
}

/* A search that walked the list, or wrote to it, would crash. */
static void a_search_neither_walks_nor_writes(void) {
    weir_chain chain = long_chain(), before = chain, part = {0};
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *start = list + page - (uintptr_t)list % page, byte;
    CHECK(!mprotect(start, list_size - 2 * page, PROT_READ));
    CHECK(!mprotect(start + page, page, PROT_NONE));
    for (size_t offset = chain.len - 1; offset > PIECES; offset -= 1001) {
        CHECK(weir_chain_peek(&chain, offset, &byte, 1) == 1 && byte == "ab"[offset % 2]);
        CHECK_EQ(weir_chain_share(&part, &chain, offset, 1), 0);
        weir_chain_clear(&part);
    }
    CHECK(!memcmp(&chain, &before, sizeof chain));
}

static size_t bytes_scanned, bytes_moved;

void *__real_memchr(const void *bytes, int byte, size_t n);
void *__real_memmove(void *to, const void *from, size_t n);

void *__wrap_memchr(const void *bytes, int byte, size_t n) {
    bytes_scanned += n;
    return __real_memchr(bytes, byte, n);
}

void *__wrap_memmove(void *to, const void *from, size_t n) {
    bytes_moved += n;
    return __real_memmove(to, from, n);
}

static void a_line_that_trickles_in_is_scanned_once(void) {
    static char line[16 * KIB];
    weir_chain chain = chain_on(BUFPOOL(.budget = 0));
    for (size_t i = 1; i < sizeof line; i++) {
        CHECK_EQ(weir_chain_add(&chain, "x", 1), 0);
        CHECK_EQ(weir_chain_read_line(&chain, line, sizeof line, NULL), EAGAIN);
    }
    CHECK_EQ(weir_chain_add(&chain, "\n", 1), 0);
    CHECK_EQ(weir_chain_read_line(&chain, line, sizeof line, NULL), 0);
    CHECK_EQ(bytes_scanned, sizeof line);
}

static void prepending_moves_each_piece_a_few_times(void) {
    weir_chain chain = chain_on(BUFPOOL(CLASSES(1)));
    for (size_t i = 0; i < PIECES / 10; i++)
        CHECK(!weir_chain_prepend(&chain, "<", 1) && (i % 3 || !weir_chain_add(&chain, ">", 1)));
    CHECK(bytes_moved > 0 && bytes_moved < 16 * chain.len * sizeof(weir_buf));
}

MAIN(CASE(two_readers_that_are_short_of_room_lose_no_datagram),
     CASE(a_line_that_trickles_in_is_scanned_once), CASE(prepending_moves_each_piece_a_few_times),
     CASE(a_device_is_not_read_with_too_little_room), CASE(a_stream_takes_one_call_each_way),
     CASE(the_list_shrinks_with_the_chain), CASE(a_search_neither_walks_nor_writes))
