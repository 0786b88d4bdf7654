/* The command line, the clocks and the report of a benchmark program. */
#include "harness.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

struct options options = {.threads = 1, .size = 64, .hold = 1, .pools = 1, .us = 50000, .rank = 1};

static const struct {
    const char *name;
    size_t *value;
    size_t least, most;
} known[] = {
    {"threads", &options.threads, 1, 4096},  {"size", &options.size, 16, 1 << 20},
    {"hold", &options.hold, 1, 1 << 27},     {"capacity", &options.capacity, 0, 1 << 27},
    {"pools", &options.pools, 1, 8},         {"ballast", &options.ballast, 0, 1 << 27},
    {"us", &options.us, 1, 1 << 30},         {"laps", &options.laps, 0, 1 << 30},
    {"unbounded", &options.unbounded, 0, 1}, {"compact", &options.compact, 0, 1},
    {"unchecked", &options.unchecked, 0, 1}, {"budget", &options.budget, 0, SIZE_MAX},
    {"peer", &options.peer, 0, 2},           {"rank", &options.rank, 1, 4096},
    {"tracked", &options.tracked, 0, 1},     {"runs", &options.runs, 0, 1},
    {"fenced", &options.fenced, 0, 1},
};

void die(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s: ", program_invocation_short_name);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    _exit(1);
}

void unsupported(void) {
    _exit(77);
}

static void parse_option(const char *text) {
    for (size_t i = 0; i < COUNT(known); i++) {
        size_t length = strlen(known[i].name);
        if (strncmp(text, known[i].name, length) != 0 || text[length] != '=')
            continue;
        const char *digits = text + length + 1;
        char *end;
        unsigned long long value = strtoull(digits, &end, 10);
        if (*digits < '0' || *digits > '9' || *end || value < known[i].least ||
            value > known[i].most)
            die("%s must be a number from %zu to %zu", known[i].name, known[i].least,
                known[i].most);
        *known[i].value = value;
        return;
    }
    die("unknown option '%s'", text);
}

/* Link order, --as-needed or LD_PRELOAD could each put another library behind the name. */
static void check_origin(const char *symbol, const char *expected) {
    Dl_info found;
    if (!dladdr(dlsym(RTLD_DEFAULT, symbol), &found))
        die("%s does not come from a shared library", symbol);
    if (!strstr(found.dli_fname, expected))
        die("%s comes from %s, not from %s", symbol, found.dli_fname, expected);
}

const struct workload *parse_arguments(int argc, char **argv, const struct workload *workloads,
                                       size_t count) {
    const char *symbol = getenv("BENCH_SYMBOL"), *library = getenv("BENCH_LIBRARY");
    if (symbol && library)
        check_origin(symbol, library);
    for (int i = 2; i < argc; i++)
        parse_option(argv[i]);
    for (size_t i = 0; argc > 1 && i < count; i++)
        if (strcmp(argv[1], workloads[i].name) == 0)
            return &workloads[i];
    fprintf(stderr, "usage: %s WORKLOAD [OPTION=NUMBER]...\nworkloads:", argv[0]);
    for (size_t i = 0; i < count; i++)
        fprintf(stderr, "\n  %s", workloads[i].name);
    fputs("\noptions:", stderr);
    for (size_t i = 0; i < COUNT(known); i++)
        fprintf(stderr, " %s", known[i].name);
    fputc('\n', stderr);
    exit(2);
}

void report(const char *name, double value) {
    printf("%s %.9g\n", name, value);
}

uint64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

uint64_t thread_cpu_ns(void) {
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (uint64_t)used.tv_sec * 1000000000 + (uint64_t)used.tv_nsec;
}

/* smaps_rollup counts pages, where statm estimates. No stdio, which would call malloc. */
size_t resident_bytes(void) {
    char text[2048] = "";
    int fd = open("/proc/self/smaps_rollup", O_RDONLY);
    const char *field = fd >= 0 && read(fd, text, sizeof text - 1) > 0 ? strstr(text, "Rss:") : 0;
    if (!field)
        die("cannot read /proc/self/smaps_rollup");
    close(fd);
    return strtoull(field + strlen("Rss:"), NULL, 10) * 1024;
}

void *scratch(size_t bytes) {
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (memory == MAP_FAILED)
        die("cannot map %zu bytes: %s", bytes, strerror(errno));
    return memory;
}

size_t random_below(uint64_t *state, size_t bound) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (size_t)(*state >> 33) % bound;
}
