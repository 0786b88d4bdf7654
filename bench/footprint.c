/* What pools cost the process: resident memory, address space and mappings, for each pool. */
#include "harness.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weir/buf.h>

struct footprint {
    double resident, addresses, mappings;
};

/* Returns the number of lines in a file, and leaves its start in `start`. No stdio: there may be
 * no mapping left for its buffer. */
static size_t read_lines(const char *path, char *start, size_t size) {
    static char text[1 << 16];
    int fd = open(path, O_RDONLY);
    if (fd < 0 || pread(fd, memset(start, 0, size), size - 1, 0) <= 0)
        die("cannot read %s", path);
    size_t lines = 0;
    for (ssize_t n; (n = read(fd, text, sizeof text)) > 0;)
        while (n--)
            lines += text[n] == '\n';
    close(fd);
    return lines;
}

static struct footprint footprint(void) {
    char start[32];
    size_t mappings = read_lines("/proc/self/maps", start, sizeof start);
    read_lines("/proc/self/statm", start, sizeof start);
    double addresses = strtod(start, NULL) * (double)sysconf(_SC_PAGESIZE);
    return (struct footprint){(double)resident_bytes(), addresses, (double)mappings};
}

static void **objects;

/* Each makes one pool, and returns false if the system has no room for it. */

static bool empty_pool(void) {
    return weir_create(&(weir_config){.object_size = options.size});
}

static bool empty_bufpool(void) {
    return weir_bufpool_create(&(weir_bufpool_config){0});
}

static weir_pool *use_pool(void) {
    weir_pool *pool = weir_create(&(weir_config){.object_size = options.size});
    for (size_t i = 0; pool && i < options.hold; i++) {
        if (!(objects[i] = weir_acquire(pool)))
            return NULL;
        memset(objects[i], 1, options.size);
    }
    for (size_t i = 0; pool && i < options.hold; i++)
        weir_release(pool, objects[i]);
    return pool;
}

static bool used_pool(void) {
    return use_pool();
}

static bool trimmed_pool(void) {
    weir_pool *pool = use_pool();
    return pool && weir_trim(pool, 0);
}

/* Makes `laps` pools, or as many as it can. */
static void measure(bool (*make)(void)) {
    objects = scratch(options.hold * sizeof *objects);
    footprint(); /* pages in its own buffer */
    struct footprint before = footprint();
    size_t made = 0;
    while (made < options.laps && make())
        made++;
    if (!made)
        die("no pool was made: %s", options.laps ? strerror(errno) : "laps is 0");
    struct footprint after = footprint();
    report("pools", (double)made);
    report("resident", (after.resident - before.resident) / (double)made);
    report("addresses", (after.addresses - before.addresses) / (double)made);
    report("mappings", after.mappings - before.mappings);
}

static void empty(void) {
    measure(empty_pool);
}

static void buffers(void) {
    measure(empty_bufpool);
}

static void used(void) {
    measure(used_pool);
}

static void trimmed(void) {
    measure(trimmed_pool);
}

int main(int argc, char **argv) {
    static const struct workload workloads[] = {
        {"empty", empty}, {"buffers", buffers}, {"used", used}, {"trimmed", trimmed}};
    parse_arguments(argc, argv, workloads, COUNT(workloads))->run();
    return 0;
}
