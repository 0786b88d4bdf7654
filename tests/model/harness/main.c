/* weir-model: runs the checks, and reports the first schedule that fails. */
#include "harness.h"
#include <ctype.h>
#include <dlfcn.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weir/weir.h>

static const char usage[] = "usage: weir-model [OPTION]... [CHECK]...\n"
                            "Runs the named checks, or all of them. Exits with 1 if one fails.\n"
                            "  --list            name the checks\n"
                            "  --schedules N     try N schedules of each (default 10000)\n"
                            "  --jobs N          run N checks at once (default: one a processor)\n"
                            "  --fail-fast       stop at the first check that fails\n"
                            "  --trace N         run only schedule N, and print its every step\n"
                            "  --drop WHAT       leave out an acquire, release, fence or patch\n"
                            "  --at FILE:LINE    where to leave it out (default: everywhere)\n";

static const struct check *checks[256];
static size_t check_count;

/* Never exit(): the library's destructors would enter the model, outside any schedule. */
static _Noreturn void finish(int status) {
    fflush(stdout);
    _exit(status);
}

static _Noreturn void refuse(const char *problem, const char *text) {
    fprintf(stderr, "weir-model: %s: %s\n", problem, text);
    finish(2);
}

void model_register(const struct check *check) {
    if (check_count == sizeof checks / sizeof(void *) || check->threads > MODEL_THREADS)
        refuse("too many checks, or threads", check->name);
    checks[check_count++] = check;
}

static const struct check *check_named(const char *name) {
    for (size_t i = 0; i < check_count; i++)
        if (!strcmp(checks[i]->name, name))
            return checks[i];
    refuse("no such check (see --list)", name);
}

static uint64_t positive(const char *text) {
    char *end;
    errno = 0;
    uint64_t number = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno || !number)
        refuse("not a positive number", text);
    return number;
}

static void print_source_of(const char *label, const void *code) {
    Dl_info object;
    if (!code || !dladdr(code, &object))
        return;
    char command[100];
    snprintf(command, sizeof command, "addr2line -fips -e \"$OBJECT\" %tx",
             (const char *)code - 1 - (const char *)object.dli_fbase);
    printf("  %s ", label);
    fflush(stdout);
    if (setenv("OBJECT", object.dli_fname, 1) || system(command))
        puts("a place that addr2line could not name");
}

static bool holds(const struct check *check, uint64_t first, uint64_t last, bool trace) {
    mutation.hits = 0;
    struct outcome outcome = schedule_run(check, first, last, trace);
    if (!outcome.schedule) {
        printf("ok   %s: %" PRIu64 " schedules%s\n", check->name, last - first + 1,
               mutation.what && !mutation.hits ? ", none of which dropped anything" : "");
        fflush(stdout);
        return true;
    }
    printf("FAIL %s: %s\n", check->name, outcome.what);
    if (outcome.site)
        printf("  at %s\n", outcome.site);
    print_source_of("at", outcome.code[0]);
    print_source_of("after", outcome.code[1]);
    printf("  To see its steps: %s --trace %" PRIu64 " %s\n", program_invocation_name,
           outcome.schedule, check->name);
    return false;
}

/* Waits for the process of one check. */
static bool next_holds(void) {
    int status;
    if (wait(&status) < 0 || !WIFEXITED(status))
        refuse("a check's process ended", "by a signal");
    return WEXITSTATUS(status) == 0;
}

int main(int argc, char **argv) {
    static const struct option options[] = {
        {"list", no_argument, NULL, 'l'},
        {"schedules", required_argument, NULL, 's'},
        {"fail-fast", no_argument, NULL, 'f'},
        {"trace", required_argument, NULL, 't'},
        {"drop", required_argument, NULL, 'd'},
        {"at", required_argument, NULL, 'a'},
        {"jobs", required_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    uint64_t schedules = 10000, traced = 0, jobs = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);
    bool fail_fast = false;
    mutation.site = "";
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        switch (option) {
        case 'l':
            for (size_t i = 0; i < check_count; i++)
                puts(checks[i]->name);
            finish(0);
        case 's':
            schedules = positive(optarg);
            break;
        case 'j':
            jobs = positive(optarg);
            break;
        case 'f':
            fail_fast = true;
            break;
        case 't':
            traced = positive(optarg);
            break;
        case 'd':
            if (strcmp(optarg, "acquire") != 0 && strcmp(optarg, "release") != 0 &&
                strcmp(optarg, "fence") != 0 && strcmp(optarg, "patch") != 0)
                refuse("--drop takes acquire, release, fence or patch", optarg);
            mutation.what = optarg;
            break;
        case 'a':
            mutation.site = optarg;
            break;
        default:
            fputs(usage, option == 'h' ? stdout : stderr);
            finish(option == 'h' ? 0 : 2);
        }
    }
    if (!statics_save(weir_version()))
        refuse("cannot start", "the static variables of the checks were not found");

    size_t named = (size_t)(argc - optind), count = named ? named : check_count;
    for (size_t i = 0; i < named; i++)
        check_named(argv[optind + i]);
    size_t started = 0, ended = 0, failed = 0;
    for (; started < count && !(failed && fail_fast);) {
        const struct check *check = named ? check_named(argv[optind + started]) : checks[started];
        pid_t child = fork();
        if (child < 0)
            refuse("cannot start a check's process", strerror(errno));
        if (!child)
            finish(!holds(check, traced ? traced : 1, traced ? traced : schedules, traced));
        if (++started - ended >= (traced ? 1 : jobs))
            failed += !next_holds(), ended++;
    }
    for (; ended < started; ended++)
        failed += !next_holds();
    printf("%zu passed, %zu failed\n", ended - failed, failed);
    finish(failed > 0);
}
