/* Many threads share a few connections. One more opens them and maintains the pool. */
#include "../support.h"
#include "demo.h"

static void *ask(void *unused) {
    for (size_t i = 0; i < queries; i++) {
        void *object;
        if (weir_acquire_timed(db.pool, timeout_ns, &object))
            continue;
        struct pg_connection *connection = object;
        struct question question = demo_question();
        PGresult *result = pg_query(connection->conn, question.sql, timeout_ns);
        must(weir_release(db.pool, connection), "cannot release a connection");
        demo_check(&question, result);
    }
    return unused;
}

int main(int argc, char **argv) {
    demo_open(argc, argv, "Queries the PostgreSQL server at DATABASE_URL from many threads.");
    pthread_t stepper = start_thread(pg_pool_run, &db), threads[MAX_CLIENTS];
    size_t count = clients;
    for (size_t i = 0; i < count; i++)
        threads[i] = start_thread(ask, NULL);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    pg_pool_stop(&db);
    pthread_join(stepper, NULL);
    return demo_close();
}
