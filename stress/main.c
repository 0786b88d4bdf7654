/* weir-stress: the command line, and what it prints. */
#include "stress.h"

#include <ctype.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { EXIT_USAGE = 2, EXIT_SKIPPED = 77, LONGEST_RUN = 10000000 };

struct options options = {.seconds = 1, .timeout = 60};

const char *const count_names[COUNTS] = {
    [STEPS] = "steps",       [ACQUIRED] = "acquired",   [REFUSED] = "refused",
    [HANDOFFS] = "handoffs", [CANCELLED] = "cancelled", [STOLEN] = "stolen",
    [FORKS] = "forks",       [SANDBOXES] = "sandboxes", [NOTIFIES] = "notifies",
    [DRAINS] = "drains",     [GROWS] = "grows",         [WAITS] = "waits",
    [TIMEOUTS] = "timeouts", [DISCARDED] = "discarded", [TRIMMED] = "trimmed",
    [IDLED] = "idled",       [LEAKS] = "leaks",         [RETIRED] = "retired",
    [INVALID] = "invalid",   [FAILED] = "failed",       [TURNED_AWAY] = "turned_away",
};

static const char *const verdict_names[] = {[PASS] = "pass", [FAIL] = "fail", [SKIP] = "skip"};

static const char usage[] =
    "Usage: weir-stress [OPTION]... [SCENARIO]...\n"
    "Tests weir's pools under concurrent load. With no SCENARIO, runs all but soak.\n"
    "\n"
    "  --list        name the scenarios\n"
    "  --threads N   workers, from 2 to 1024 (default: twice the CPUs, and at least 4)\n"
    "  --seconds S   how long each scenario runs (default: 1)\n"
    "  --seed N      fixes the configs and each worker's choices (default: from the clock)\n"
    "  --timeout S   after how many seconds a round counts as hung (default: 60)\n"
    "  --json        print the results as one JSON object\n"
    "  --version     print the library's version\n"
    "  --help        print this\n"
    "\n"
    "Exit status: 0 passed, 1 failed, 2 bad usage, 77 every scenario was skipped.\n";

PRINTF_LIKE static _Noreturn void bad_usage(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("weir-stress: ", stderr);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputs("\nTry --help.\n", stderr);
    exit(EXIT_USAGE);
}

static uint64_t parse_whole(const char *option, uint64_t least, uint64_t most) {
    char *end;
    errno = 0;
    uint64_t value = strtoull(optarg, &end, 10);
    if (!isdigit((unsigned char)*optarg) || *end || errno || value < least || value > most)
        bad_usage("%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", option,
                  least, most, optarg);
    return value;
}

static double parse_seconds(void) {
    char *end;
    double value = strtod(optarg, &end);
    if (*end || !(value >= 0.001 && value <= LONGEST_RUN))
        bad_usage("--seconds takes a number from 0.001 to %d, not '%s'", LONGEST_RUN, optarg);
    return value;
}

static void parse_options(int argc, char **argv) {
    static const struct option known[] = {
        {"list", no_argument, NULL, 'l'},
        {"threads", required_argument, NULL, 't'},
        {"seconds", required_argument, NULL, 's'},
        {"seed", required_argument, NULL, 'r'},
        {"timeout", required_argument, NULL, 'o'},
        {"json", no_argument, NULL, 'j'},
        {"version", no_argument, NULL, 'v'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    long threads = 2 * sysconf(_SC_NPROCESSORS_ONLN);
    options.threads = threads < 4 ? 4 : threads > MOST_THREADS ? MOST_THREADS : (unsigned)threads;
    options.seed = (uint64_t)now() % 1000000007;

    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        switch (option) {
        case 't':
            options.threads = (unsigned)parse_whole("--threads", 2, MOST_THREADS);
            break;
        case 's':
            options.seconds = parse_seconds();
            break;
        case 'r':
            options.seed = parse_whole("--seed", 0, UINT64_MAX);
            break;
        case 'o':
            options.timeout = (unsigned)parse_whole("--timeout", 1, LONGEST_RUN);
            break;
        case 'j':
            options.json = true;
            break;
        case 'l':
            for (const struct scenario *scenario = scenarios; scenario->name; scenario++)
                printf("%-12s %s\n", scenario->name, scenario->summary);
            exit(EXIT_SUCCESS);
        case 'v':
            printf("weir %s\n", weir_version());
            exit(EXIT_SUCCESS);
        case 'h':
            fputs(usage, stdout);
            exit(EXIT_SUCCESS);
        default: /* getopt_long() has said what is wrong */
            fputs("Try --help.\n", stderr);
            exit(EXIT_USAGE);
        }
    }
    for (int i = optind; i < argc; i++)
        if (!find_scenario(argv[i]))
            bad_usage("there is no scenario '%s'; --list names them", argv[i]);
}

void show_progress(void) {
    static double due;
    if (elapsed() < due || !isatty(STDERR_FILENO))
        return;
    due = elapsed() + 0.1;
    fprintf(stderr, "\r%-12s %.1f of %g s, %" PRIu64 " acquired\033[K", report->name, elapsed(),
            options.seconds, report->counts[ACQUIRED]);
}

static void print_json_string(const char *key, const char *text) {
    printf(", \"%s\": \"", key);
    for (; *text; text++) {
        unsigned char byte = (unsigned char)*text;
        printf(byte < ' ' ? "\\u%04x" : byte == '"' || byte == '\\' ? "\\%c" : "%c", byte);
    }
    putchar('"');
}

/* Only a soak has these. */
static void print_resident(const char *before, const char *after) {
    if (!soak_resident(0, SOAK_SAMPLES))
        return;
    for (size_t i = 0; i < SOAK_SAMPLES; i++)
        printf("%s%" PRIu64, i ? ", " : before, soak_resident(i, i + 1));
    fputs(after, stdout);
}

static void print_json(const char *command) {
    printf("\n  {\"name\": \"%s\", \"result\": \"%s\", \"seconds\": %.3f, \"rounds\": %" PRIu64,
           report->name, verdict_names[report->verdict], report->seconds, report->rounds);
    for (size_t i = 0; i < COUNTS; i++)
        printf(", \"%s\": %" PRIu64, count_names[i], report->counts[i]);
    print_resident(", \"resident_kib\": [", "]");
    if (*report->message)
        print_json_string("message", report->message);
    if (report->verdict == FAIL)
        print_json_string("repeat", command);
    putchar('}');
}

static void print_text(const struct scenario *scenario, const char *command) {
    printf("%-12s %s", report->name,
           report->verdict == FAIL ? "FAIL" : verdict_names[report->verdict]);
    if (report->verdict == PASS) {
        printf("  %" PRIu64 " rounds, %" PRIu64 " acquired", report->rounds,
               report->counts[ACQUIRED]);
        if (scenario->reaches != ACQUIRED)
            printf(", %" PRIu64 " %s", report->counts[scenario->reaches],
                   count_names[scenario->reaches]);
    }
    if (*report->message)
        printf("%s%s", report->verdict == PASS ? "; " : "  ", report->message);
    putchar('\n');
    print_resident("  resident KiB: ", "\n");
    if (report->verdict == FAIL)
        printf("  after %.2f s, in round %" PRIu64 "; to repeat: %s\n", report->seconds,
               report->rounds + 1, command);
}

static void run_and_print(const struct scenario *scenario, const char *program, unsigned *totals) {
    run_scenario(scenario);
    if (isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr);
    char command[4096];
    snprintf(command, sizeof command, "%s %s --threads %u --seconds %g --seed %" PRIu64, program,
             scenario->name, options.threads, options.seconds, options.seed);
    if (options.json && totals[PASS] + totals[FAIL] + totals[SKIP])
        putchar(',');
    if (options.json)
        print_json(command);
    else
        print_text(scenario, command);
    totals[report->verdict]++;
}

int main(int argc, char **argv) {
    parse_options(argc, argv);
    /* JSON gets the seed as a string, since many readers round numbers to 53 bits. */
    printf(options.json ? "{\"version\": \"%s\", \"threads\": %u, \"seed\": \"%" PRIu64
                          "\", \"scenarios\": ["
                        : "weir %s, %u threads, seed %" PRIu64 "\n",
           weir_version(), options.threads, options.seed);

    unsigned totals[LENGTH(verdict_names)] = {0};
    for (int i = optind; i < argc; i++)
        run_and_print(find_scenario(argv[i]), argv[0], totals);
    for (const struct scenario *scenario = scenarios; optind == argc && scenario->name; scenario++)
        if (!scenario->run)
            run_and_print(scenario, argv[0], totals);

    printf(options.json ? "\n], \"passed\": %u, \"failed\": %u, \"skipped\": %u}\n"
                        : "%u passed, %u failed, %u skipped\n",
           totals[PASS], totals[FAIL], totals[SKIP]);
    if (fflush(stdout)) {
        perror("weir-stress: standard output");
        return EXIT_FAILURE;
    }
    return totals[FAIL] ? EXIT_FAILURE : totals[PASS] ? EXIT_SUCCESS : EXIT_SKIPPED;
}
