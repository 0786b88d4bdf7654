/* The page of metrics: a summary with no labels, and then all that the library has. */
#include "server.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

int metrics_write(const struct server *server, int (*write)(const char *, size_t, void *),
                  void *context) {
    weir_stats pool;
    weir_bufpool_stats buffers;
    weir_get_stats(server->connections, &pool);
    weir_bufpool_get_stats(server->buffers, &buffers);

    const struct {
        const char *name, *help;
        uint64_t value;
    } metrics[] = {
        {"connections_capacity", "Most that may be open.", pool.capacity},
        {"connections_in_use", "Open now.", pool.in_use},
        {"connections_built", "Open or free.", pool.built},
        {"connections_committed_bytes", "Memory that holds them.", pool.bytes_committed},
        {"connections_waiters", "1 while accepting is paused.", pool.waiters},
        {"connections_exhausted_total", "Times that none was free.", pool.exhausted},
        {"buffers_budget_bytes", "Most that may be in use.", buffers.budget},
        {"buffers_in_use_bytes", "Held by connections and rings, or guaranteed.",
         buffers.bytes_in_use},
        {"buffers_built_bytes", "In use or free.", buffers.bytes_built},
        {"buffers_committed_bytes", "Memory that holds them.", buffers.bytes_committed},
        {"buffers_waiters", "Requests waiting for budget.", buffers.waiters},
        {"buffers_exhausted_total", "Times that the budget was spent.", buffers.exhausted},
    };

    for (size_t i = 0; i < sizeof metrics / sizeof *metrics; i++) {
        const char *name = metrics[i].name;
        char text[256];
        snprintf(text, sizeof text, "# HELP weir_%s %s\n# TYPE weir_%s %s\nweir_%s %" PRIu64 "\n",
                 name, metrics[i].help, name, strstr(name, "_total") ? "counter" : "gauge", name,
                 metrics[i].value);
        int error = write(text, strlen(text), context);
        if (error)
            return error;
    }
    return weir_write_metrics(WEIR_FORMAT_PROMETHEUS, write, context);
}
