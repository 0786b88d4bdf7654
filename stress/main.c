/* weir-stress: what it runs, and what it prints. */
#include "stress.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { EXIT_SKIPPED = 77 };

const char *const count_names[COUNTS] = {
    [STEPS] = "steps",         [ACQUIRED] = "acquired",   [REFUSED] = "refused",
    [HANDOFFS] = "handoffs",   [CANCELLED] = "cancelled", [STOLEN] = "stolen",
    [FORKS] = "forks",         [SANDBOXES] = "sandboxes", [NOTIFIES] = "notifies",
    [DRAINS] = "drains",       [GROWS] = "grows",         [WAITS] = "waits",
    [TIMEOUTS] = "timeouts",   [DISCARDED] = "discarded", [TRIMMED] = "trimmed",
    [IDLED] = "idled",         [LEAKS] = "leaks",         [RETIRED] = "retired",
    [INVALID] = "invalid",     [FAILED] = "failed",       [TURNED_AWAY] = "turned_away",
    [REORDERED] = "reordered",
};

static const char *const verdict_names[] = {[PASS] = "pass", [FAIL] = "fail", [SKIP] = "skip"};

void show_progress(void) {
    static double due;
    if (elapsed() < due || !stderr_is_terminal())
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
        printf("  %" PRIu64 " rounds", report->rounds);
        if (report->counts[ACQUIRED])
            printf(", %" PRIu64 " acquired", report->counts[ACQUIRED]);
        if (goal(scenario) != ACQUIRED)
            printf(", %" PRIu64 " %s", report->counts[goal(scenario)], count_names[goal(scenario)]);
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
    if (stderr_is_terminal())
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
    (void)argc;
    parse_options(argv);
    share_report();
    /* JSON gets the seed as a string, since many readers round numbers to 53 bits. */
    printf(options.json ? "{\"version\": \"%s\", \"threads\": %u, \"seed\": \"%" PRIu64
                          "\", \"scenarios\": ["
                        : "weir %s, %u threads, seed %" PRIu64 "\n",
           weir_version(), options.threads, options.seed);

    unsigned totals[LENGTH(verdict_names)] = {0};
    for (char **name = options.names; *name; name++)
        run_and_print(find_scenario(*name), argv[0], totals);
    for (const struct scenario *scenario = scenarios; !*options.names && scenario->name; scenario++)
        if (!(scenario->traits & ON_REQUEST))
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
