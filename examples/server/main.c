/* Starts the server, accepts its connections, and stops it on SIGTERM or SIGINT. */
#include "worker.h"

#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

struct acceptor {
    const struct server *server;
    struct worker *workers;
    int listener;
};

static void create_pools(struct server *server) {
    int64_t max_idle_ns = (int64_t)server->options.max_idle_ms * 1000000;
    server->connections = weir_create(&(weir_config){
        .name = "connections",
        .object_size = sizeof(struct connection),
        .capacity = server->options.connections,
        .max_idle_ns = max_idle_ns,
    });
    if (!server->connections)
        err(EXIT_FAILURE, "cannot create the pool of connections");
    server->buffers = weir_bufpool_create(&(weir_bufpool_config){
        .name = "buffers",
        .sizes = (size_t[]){GUARANTEE, READ_SIZE / 4, READ_SIZE},
        .size_count = 3,
        .budget = server->options.budget,
        .max_idle_ns = max_idle_ns,
    });
    if (!server->buffers)
        err(EXIT_FAILURE, "cannot create the pool of buffers");
    server->pages = weir_bufpool_create(&(weir_bufpool_config){
        .name = "pages",
        .sizes = (size_t[]){GUARANTEE, READ_SIZE},
        .size_count = 2,
        .max_idle_ns = max_idle_ns,
    });
    if (!server->pages)
        err(EXIT_FAILURE, "cannot create the pool of pages");
}

/* So that the pool is what limits connections, rather than EMFILE. */
static void reserve_descriptors(const struct options *options) {
    rlim_t needed = options->connections + other_descriptors(options);
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= needed)
        return;
    limit.rlim_cur = needed;
    if (setrlimit(RLIMIT_NOFILE, &limit) != 0)
        errx(EXIT_FAILURE, "--connections needs %ju file descriptors, but the limit is %ju",
             (uintmax_t)needed, (uintmax_t)limit.rlim_max);
}

static bool set_option(int fd, int level, int name, int value) {
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

static int listen_on(const struct options *options) {
    char port[NI_MAXSERV];
    snprintf(port, sizeof port, "%" PRIu64, options->port);
    struct addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
    struct addrinfo *where;
    if (getaddrinfo(options->address, port, &hints, &where) != 0)
        errx(EXIT_FAILURE, "--address takes an IPv4 or IPv6 address, not '%s'", options->address);

    /* Connections inherit the TCP options. Without TCP_NOTSENT_LOWAT the kernel would queue
     * megabytes for each client that does not read, outside any budget. */
    int fd = socket(where->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || !set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) ||
        !set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) ||
        !set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, 2 * READ_SIZE) ||
        bind(fd, where->ai_addr, where->ai_addrlen) != 0 || listen(fd, SOMAXCONN) != 0)
        err(EXIT_FAILURE, "cannot listen on %s port %s", options->address, port);
    freeaddrinfo(where);
    return fd;
}

static void announce(const struct options *options, int listener) {
    struct sockaddr_storage address;
    socklen_t len = sizeof address;
    char port[NI_MAXSERV];
    if (getsockname(listener, (struct sockaddr *)&address, &len) != 0 ||
        getnameinfo((struct sockaddr *)&address, len, NULL, 0, port, sizeof port, NI_NUMERICSERV))
        err(EXIT_FAILURE, "cannot tell the port");
    printf("listening on %s port %s\n", options->address, port);
}

/* While the pool is spent this thread sleeps in connection_open(), and clients queue in the
 * kernel's backlog. */
static void *accept_connections(void *argument) {
    const struct acceptor *acceptor = argument;
    const struct options *options = &acceptor->server->options;
    for (uint64_t count = 0;;) {
        int fd =
            accept4(acceptor->listener, NULL, NULL, SOCK_CLOEXEC | options->backend->socket_flags);
        struct connection *connection = NULL;
        int error = fd < 0 ? errno : connection_open(acceptor->server, fd, &connection);
        if (!error) {
            worker_give(&acceptor->workers[count++ % options->threads], connection);
            continue;
        }
        if (fd >= 0)
            close(fd);
        if (error == EINVAL || error == ECANCELED) /* the listener or the pool was shut down */
            return NULL;
        if (error != ECONNABORTED && error != EINTR) {
            errno = error;
            warn("cannot accept a connection");
            sleep(1); /* the system is short of something, and no event says when that ends */
        }
    }
}

static int print(const char *text, size_t size, void *file) {
    return fwrite(text, 1, size, file) == size ? 0 : errno;
}

/* SIGUSR1 prints the metrics, even when there is no connection left to ask for them with. */
static void wait_for_stop(const sigset_t *signals) {
    for (int number; fflush(stdout), sigwait(signals, &number) == 0 && number == SIGUSR1;) {
        errno = weir_write_metrics(WEIR_FORMAT_PROMETHEUS, print, stdout);
        if (errno)
            warn("cannot print the metrics");
        putchar('\n');
    }
}

int main(int argc, char **argv) {
    struct server server = {.options = options_parse(argc, argv), .wake = worker_wake};
    size_t threads = server.options.threads;

    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);

    reserve_descriptors(&server.options);
    if (server.options.certificate)
        tls_start(&server);
    int listener = listen_on(&server.options);
    create_pools(&server);
    errno = weir_start_maintenance();
    if (errno)
        err(EXIT_FAILURE, "cannot start maintenance");
    accounts_open(&server);
    streams_open(&server);
    shedder_start(&server);
    struct worker *workers = calloc(threads, sizeof *workers);
    if (!workers)
        err(EXIT_FAILURE, "cannot allocate the workers");
    for (size_t i = 0; i < threads; i++)
        worker_start(&workers[i], &server);
    struct acceptor acceptor = {&server, workers, listener};
    pthread_t accepting;
    errno = pthread_create(&accepting, NULL, accept_connections, &acceptor);
    if (errno)
        err(EXIT_FAILURE, "cannot start accepting");
    pthread_setname_np(accepting, "acceptor");

    announce(&server.options, listener);
    wait_for_stop(&signals);

    shutdown(listener, SHUT_RDWR);
    weir_shutdown(server.connections);
    pthread_join(accepting, NULL);
    close(listener);
    for (size_t i = 0; i < threads; i++)
        worker_stop(&workers[i]);
    free(workers);
    weir_stop_maintenance();
    shedder_stop(&server);
    streams_close(&server);
    accounts_close(&server);
    tls_stop(&server);

    size_t connections = weir_destroy(server.connections);
    size_t buffers = weir_bufpool_destroy(server.buffers) + weir_bufpool_destroy(server.pages);
    printf("stopped with %zu connections and %zu buffers in use\n", connections, buffers);
    return connections || buffers ? EXIT_FAILURE : EXIT_SUCCESS;
}
