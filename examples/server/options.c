/* The command line. */
#include "worker.h"

#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/resource.h>
#include <unistd.h>

enum { EXIT_USAGE = 2, MAX_THREADS = 256, USUAL_CONNECTIONS = 2000 };

static const char usage[] =
    "Usage: weir-server [OPTION]...\n"
    "An HTTP or HTTPS server with a fixed memory budget.\n"
    "\n"
    "  --backend NAME    epoll or io_uring (epoll)\n"
    "  --address IP      where to listen (127.0.0.1)\n"
    "  --port N          0 picks a free one (8080)\n"
    "  --cert FILE       serve HTTPS, with this certificate chain in PEM\n"
    "  --key FILE        its private key (in the certificate's file)\n"
    "  --threads N       workers (one for each core)\n"
    "  --connections N   most open at once; more wait their turn (2000, or as many\n"
    "                    as the budget and the limit on descriptors allow)\n"
    "  --budget BYTES    for all buffers; K, M, G, or KiB and so on, are powers of 1024 (8M)\n"
    "  --max-body BYTES  a larger request gets 413 (1G)\n"
    "  --timeout MS      drop a client after sending it nothing for this long (60000)\n"
    "  --patience MS     a client that has stalled for this long may be shed, if it\n"
    "                    keeps a publisher waiting for room (2000)\n"
    "  --max-idle MS     give back memory that was not needed for this long; 0: never (10000)\n"
    "\n"
    "  GET /             a greeting\n"
    "  POST /echo        streams the body back; so does PUT\n"
    "  GET /streams/X    subscribes to the stream called X\n"
    "  POST /streams/X   sends the body to its subscribers; so does PUT\n"
    "  GET /metrics      the pools' metrics, which SIGUSR1 prints too\n"
    "  POST /trim        gives free memory back to the system now\n";

/* A size may end in any of K, k, KB and KiB. Other numbers take only a capital, or 5m would pass
 * for five minutes. */
static uint64_t number_or_size(const char *name, const char *text, uint64_t min, uint64_t max,
                               bool is_size) {
    static const char units[] = "KMG";
    char *end;
    errno = 0;
    uint64_t value = strtoull(text, &end, 10);
    const char *unit = *end ? strchr(units, is_size ? toupper((unsigned char)*end) : *end) : NULL;
    int shift = unit ? 10 * (int)(unit - units + 1) : 0;
    const char *rest = unit ? end + 1 : end;
    bool says_bytes = !strcasecmp(rest, "B") || (unit && !strcasecmp(rest, "iB"));
    if (!isdigit((unsigned char)*text) || errno || (*rest && !(is_size && says_bytes)) ||
        value > max >> shift || value << shift < min)
        errx(EXIT_USAGE, "--%s takes a number from %" PRIu64 " to %" PRIu64 "%s, not '%s'", name,
             min, max, is_size ? ", such as 65536, 64K or 8MiB" : "", text);
    return value << shift;
}

static uint64_t number(const char *name, const char *text, uint64_t min, uint64_t max) {
    return number_or_size(name, text, min, max, false);
}

static uint64_t size(const char *name, const char *text, uint64_t min, uint64_t max) {
    return number_or_size(name, text, min, max, true);
}

static const struct backend *backend_named(const char *name) {
    if (strcasecmp(name, "epoll") == 0)
        return &epoll_backend;
    if (strcasecmp(name, "io_uring") != 0)
        errx(EXIT_USAGE, "--backend takes epoll or io_uring, not '%s'", name);
#ifdef HAVE_URING
    return &uring_backend;
#else
    errx(EXIT_USAGE, "--backend io_uring is unavailable: this build has no liburing");
#endif
}

uint64_t other_descriptors(const struct options *options) {
    return 2 * options->threads + 16;
}

/* Guarantees get at most half of the budget. */
static uint64_t budget_for_a_connection(const struct options *options) {
    return 2 * stage_count(options) * GUARANTEE;
}

static uint64_t default_connections(const struct options *options) {
    uint64_t most = options->budget / budget_for_a_connection(options);
    uint64_t others = other_descriptors(options);
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_max < most + others)
        most = limit.rlim_max > others ? limit.rlim_max - others : 1;
    return most < USUAL_CONNECTIONS ? most : USUAL_CONNECTIONS;
}

struct options options_parse(int argc, char **argv) {
    static const struct option known[] = {
        {"backend", required_argument, NULL, 'e'},
        {"address", required_argument, NULL, 'a'},
        {"port", required_argument, NULL, 'p'},
        {"cert", required_argument, NULL, 'C'},
        {"key", required_argument, NULL, 'k'},
        {"threads", required_argument, NULL, 't'},
        {"connections", required_argument, NULL, 'c'},
        {"budget", required_argument, NULL, 'b'},
        {"max-body", required_argument, NULL, 'm'},
        {"timeout", required_argument, NULL, 'o'},
        {"patience", required_argument, NULL, 's'},
        {"max-idle", required_argument, NULL, 'i'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    long cores = sysconf(_SC_NPROCESSORS_ONLN);
    struct options options = {
        .backend = &epoll_backend,
        .address = "127.0.0.1",
        .port = 8080,
        .threads = cores < MAX_THREADS ? (uint64_t)cores : MAX_THREADS,
        .budget = 8 << 20,
        .max_body = 1 << 30,
        .timeout_ms = 60000,
        .patience_ms = 2000,
        .max_idle_ms = 10000,
    };
    for (int key, index = 0; (key = getopt_long(argc, argv, "h", known, &index)) != -1;) {
        const char *name = known[index].name;
        switch (key) {
        case 'e':
            options.backend = backend_named(optarg);
            break;
        case 'a':
            options.address = optarg;
            break;
        case 'p':
            options.port = number(name, optarg, 0, UINT16_MAX);
            break;
        case 'C':
            options.certificate = optarg;
            break;
        case 'k':
            options.key = optarg;
            break;
        case 't':
            options.threads = number(name, optarg, 1, MAX_THREADS);
            break;
        case 'c':
            options.connections = number(name, optarg, 1, WEIR_MAX_OBJECTS);
            break;
        case 'b':
            options.budget = size(name, optarg, 1, SIZE_MAX / 2);
            break;
        case 'm':
            options.max_body = size(name, optarg, 0, INT64_MAX);
            break;
        case 'o':
            options.timeout_ms = number(name, optarg, 1, INT32_MAX);
            break;
        case 's':
            options.patience_ms = number(name, optarg, 1, INT32_MAX);
            break;
        case 'i':
            options.max_idle_ms = number(name, optarg, 0, INT32_MAX);
            break;
        case 'h':
            fputs(usage, stdout);
            exit(EXIT_SUCCESS);
        default:
            errx(EXIT_USAGE, "--help lists the options");
        }
    }
    if (optind < argc)
        errx(EXIT_USAGE, "unexpected argument '%s'; --help lists the options", argv[optind]);
    /* Room for a buffer in each worker's ring, and as many again: see ring_entries(). */
    uint64_t least = 2 * options.threads * READ_SIZE;
    if (options.budget < least)
        errx(EXIT_USAGE, "--budget must be at least %" PRIu64 " for %" PRIu64 " threads", least,
             options.threads);
    if (options.key && !options.certificate)
        errx(EXIT_USAGE, "--key needs --cert");
    if (!options.key)
        options.key = options.certificate;
    if (!options.connections)
        options.connections = default_connections(&options);
    least = options.connections * budget_for_a_connection(&options);
    if (options.budget < least)
        errx(EXIT_USAGE, "--budget must be at least %" PRIu64 " for %" PRIu64 " connections", least,
             options.connections);
    return options;
}
