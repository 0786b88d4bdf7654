/* Times one library's job on each of several threads, and reports the peak of resident memory above
 * what the program had before the first job. */
#include "../harness.h"
#include "jobs.h"

#include <fcntl.h>
#include <unistd.h>

static const struct job *const jobs[JOBS] = {ALL_JOBS};
static const struct job *job;

/* No stdio, which would call malloc. */
static size_t status_bytes(const char *label) {
    char text[4096] = "";
    int fd = open("/proc/self/status", O_RDONLY);
    const char *field = fd >= 0 && read(fd, text, sizeof text - 1) > 0 ? strstr(text, label) : NULL;
    if (!field)
        die("cannot read %s in /proc/self/status", label);
    close(fd);
    return strtoull(field + strlen(label), NULL, 10) * 1024;
}

static void run_jobs(struct worker *worker) {
    (void)worker;
    for (size_t lap = 0; lap < options.laps; lap++)
        if (!job->run())
            die("%s ran out of memory", job->name);
}

int main(int argc, char **argv) {
    struct workload workloads[JOBS];
    for (size_t i = 0; i < JOBS; i++)
        workloads[i] = (struct workload){.name = jobs[i]->name};
    job = jobs[parse_arguments(argc, argv, workloads, JOBS) - workloads];
    options.laps += !options.laps;
#ifdef ON_WEIR
    if (!(job_heap = weir_heap_create(&(weir_heap_config){.budget = options.budget})))
        die("weir_heap_create failed");
#endif
    job->start();
    size_t before = status_bytes("VmRSS:");
    uint64_t start = now_ns();
    run_team(run_jobs);
    report("ns", (double)(now_ns() - start) / (double)options.laps);
    report("resident", (double)(status_bytes("VmHWM:") - before));
    if (job->stop)
        job->stop();
#ifdef ON_WEIR
    if (weir_heap_destroy(job_heap))
        die("%s left allocations behind", job->name);
#endif
    return 0;
}
