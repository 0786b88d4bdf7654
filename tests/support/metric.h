/* Reads one figure of the library's metrics. */
#ifndef TESTS_METRIC_H
#define TESTS_METRIC_H

#include "pools.h"
#include <weir/monitor.h>

static inline int append_to_file(const char *text, size_t size, void *file) {
    return fwrite(text, 1, size, file) != size;
}

/* Its value for the only pool or budget. `name` runs from the newline before it to its labels. */
static inline double metric(const char *name) {
    char *text;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    CHECK(file && !weir_write_metrics(WEIR_FORMAT_PROMETHEUS, append_to_file, file) &&
          !fclose(file));
    const char *line = strstr(text, name);
    CHECK(line);
    double value = strtod(line + strcspn(line, " "), NULL);
    free(text);
    return value;
}

#endif
