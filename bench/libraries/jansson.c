/* jansson parses a document, copies it and writes it out: small values and hash tables, and buffers
 * that it grows by hand, as it has no hook for realloc. */
#include "jobs.h"

#include <jansson.h>

enum { ITEMS = 4000 };

static char document[ITEMS * 160];
static size_t length;

static void start(void) {
    for (int i = 0; i < ITEMS; i++)
        length +=
            (size_t)snprintf(document + length, sizeof document - length,
                             "%c{\"id\":%d,\"tags\":[%d,%d,true],\"owner\":{\"name\":\"%0*d\"}}",
                             i ? ',' : '[', i, i % 7, i % 11, 1 + i % 60, i);
    document[length++] = ']';
    json_object_seed(1);
    json_set_alloc_funcs(job_malloc, job_free);
}

/* jansson seldom says why it failed, but the document is sound. */
static bool run(void) {
    json_t *tree = json_loadb(document, length, 0, NULL), *copy = json_deep_copy(tree);
    char *written = copy ? json_dumps(copy, JSON_COMPACT) : NULL;
    bool done = written;
    EXPECT(!done || !strcmp(written, document));
    job_free(written);
    json_decref(copy);
    json_decref(tree);
    return done;
}

const struct job jansson_job = {"jansson", start, run, NULL};
