/* The pools' stats in Prometheus's text format. */
#include "server.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

void metrics_format(const struct server *server, char text[METRICS_MAX]) {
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
        {"buffers_in_use_bytes", "Held by connections and rings.", buffers.bytes_in_use},
        {"buffers_built_bytes", "In use or free.", buffers.bytes_built},
        {"buffers_committed_bytes", "Memory that holds them.", buffers.bytes_committed},
        {"buffers_waiters", "Workers waiting for budget.", buffers.waiters},
        {"buffers_exhausted_total", "Times that the budget was spent.", buffers.exhausted},
    };

    size_t len = 0;
    for (size_t i = 0; i < sizeof metrics / sizeof *metrics && len < METRICS_MAX; i++) {
        const char *name = metrics[i].name;
        len += (size_t)snprintf(text + len, METRICS_MAX - len,
                                "# HELP weir_%s %s\n# TYPE weir_%s %s\nweir_%s %" PRIu64 "\n", name,
                                metrics[i].help, name, strstr(name, "_total") ? "counter" : "gauge",
                                name, metrics[i].value);
    }
}
