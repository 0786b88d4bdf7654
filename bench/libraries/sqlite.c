/* SQLite fills, indexes and queries a database in memory: pages of 4 KiB that stay, many small
 * blocks for each statement, and a call for the size of nearly every one. */
#include "jobs.h"

#include <sqlite3.h>

enum { ROWS = 4000, GROUPS = 50 };

static void *sqlite_malloc(int size) {
    return job_malloc((size_t)size);
}

static void *sqlite_realloc(void *block, int size) {
    return job_realloc(block, (size_t)size);
}

static int sqlite_size(void *block) {
    return (int)job_usable_size(block);
}

static int sqlite_roundup(int size) {
    return (int)job_good_size((size_t)size);
}

static int sqlite_init(void *context) {
    (void)context;
    return SQLITE_OK;
}

static void start(void) {
    static const sqlite3_mem_methods methods = {
        .xMalloc = sqlite_malloc,
        .xFree = job_free,
        .xRealloc = sqlite_realloc,
        .xSize = sqlite_size,
        .xRoundup = sqlite_roundup,
        .xInit = sqlite_init,
    };
    /* SQLite's own count of its memory would put one mutex around every allocation. */
    EXPECT(!sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0));
    EXPECT(!sqlite3_config(SQLITE_CONFIG_MALLOC, &methods) && !sqlite3_initialize());
}

static int add_up(void *sum, int columns, char **values, char **names) {
    (void)names;
    for (int i = 0; i < columns; i++)
        *(long *)sum += strtol(values[i], NULL, 10);
    return 0;
}

static bool run(void) {
    sqlite3 *db;
    long sum = 0;
    int error = sqlite3_open(":memory:", &db);
    if (!error)
        error = sqlite3_exec(db, "CREATE TABLE t(id INTEGER PRIMARY KEY, kind, name, body); BEGIN",
                             NULL, NULL, NULL);
    for (int row = 1; row <= ROWS && !error; row++) {
        char sql[128];
        snprintf(sql, sizeof sql, "INSERT INTO t VALUES(%d, %d, 'user' || %d, hex(zeroblob(%d)))",
                 row, row % GROUPS, row * 7919 % ROWS, row % 400);
        error = sqlite3_exec(db, sql, NULL, NULL, NULL);
    }
    if (!error)
        error = sqlite3_exec(db,
                             "COMMIT; CREATE INDEX by_name ON t(name);"
                             "SELECT count(*), length(group_concat(body, '')) FROM t GROUP BY kind;"
                             "SELECT count(*) FROM t a JOIN t b ON a.name = b.name",
                             add_up, &sum, NULL);
    EXPECT(!sqlite3_close(db));
    EXPECT(error ? error == SQLITE_NOMEM : sum == ROWS + ROWS * 399 + ROWS);
    return !error;
}

static void stop(void) {
    EXPECT(!sqlite3_shutdown());
}

const struct job sqlite_job = {"sqlite", start, run, stop};
