/* Real libraries on a heap whose budget runs out. Each must return an error, leave nothing behind,
 * and then work as before. The argument names the library. */
#include "heaps.h"
#include "jobs.h"

/* Returns whether the job was done with that much room, beside what the library keeps anyway. */
static bool runs_within(const struct job *job, size_t room) {
    weir_heap_stats before = heap_stats(job_heap);
    CHECK_EQ(weir_heap_set_budget(job_heap, before.bytes_in_use + room), 0);
    bool done = job->run();
    weir_heap_stats after = heap_stats(job_heap);
    CHECKF(done || after.exhausted > before.exhausted, "it failed with %zu bytes to spare", room);
    CHECKF(after.bytes_in_use == before.bytes_in_use, "it leaked with %zu bytes of room", room);
    return done;
}

static void run_out_of_memory(const struct job *job) {
    job_heap = HEAP(.name = job->name);
    job->start();
    CHECK(job->run());
    size_t refusals = 0;
    for (size_t room = 1; !runs_within(job, room); room += room / 4 + 64)
        refusals++;
    CHECK(refusals > 10);
    if (job->stop)
        job->stop();
    CHECK_EQ(heap_stats(job_heap).misuses, 0);
    destroy_heap(job_heap);
}

int main(int argc, char **argv) {
    static const struct job *const jobs[JOBS] = {ALL_JOBS};
    for (size_t i = 0; argc == 2 && i < JOBS; i++) {
        if (!strcmp(jobs[i]->name, argv[1])) {
            run_out_of_memory(jobs[i]);
            return 0;
        }
    }
    return 2;
}
