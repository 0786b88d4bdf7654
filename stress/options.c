/* The command line. Not every system has getopt_long(). */
#include "stress.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_USAGE = 2, LONGEST_RUN = 10000000 };

struct options options = {.seconds = 1, .timeout = 60};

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

static uint64_t parse_whole(const char *option, const char *text, uint64_t least, uint64_t most) {
    char *end;
    errno = 0;
    uint64_t value = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno || value < least || value > most)
        bad_usage("%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", option,
                  least, most, text);
    return value;
}

static double parse_seconds(const char *text) {
    char *end;
    double value = strtod(text, &end);
    if (*end || !(value >= 0.001 && value <= LONGEST_RUN))
        bad_usage("--seconds takes a number from 0.001 to %d, not '%s'", LONGEST_RUN, text);
    return value;
}

/* Those up to TIMEOUT take a value. */
enum option { THREADS, SECONDS, SEED, TIMEOUT, LIST, JSON, VERSION, HELP, OPTIONS };

static const char *const option_names[OPTIONS] = {
    "--threads", "--seconds", "--seed", "--timeout", "--list", "--json", "--version", "--help",
};

static enum option find_option(const char *argument) {
    if (!strcmp(argument, "-h"))
        return HELP;
    size_t length = strcspn(argument, "=");
    for (enum option option = THREADS; option < OPTIONS; option++)
        if (!strncmp(option_names[option], argument, length) && !option_names[option][length])
            return option;
    bad_usage("there is no option '%s'", argument);
}

static void apply(enum option option, const char *value) {
    const char *name = option_names[option];
    if (option <= TIMEOUT && !value)
        bad_usage("%s needs a value", name);
    if (option > TIMEOUT && value)
        bad_usage("%s takes no value", name);
    switch (option) {
    case THREADS:
        options.threads = (unsigned)parse_whole(name, value, 2, MOST_THREADS);
        break;
    case SECONDS:
        options.seconds = parse_seconds(value);
        break;
    case SEED:
        options.seed = parse_whole(name, value, 0, UINT64_MAX);
        break;
    case TIMEOUT:
        options.timeout = (unsigned)parse_whole(name, value, 1, LONGEST_RUN);
        break;
    case JSON:
        options.json = true;
        break;
    case LIST:
        for (const struct scenario *scenario = scenarios; scenario->name; scenario++)
            printf("%-12s %s\n", scenario->name, scenario->summary);
        exit(EXIT_SUCCESS);
    case VERSION:
        printf("weir %s\n", weir_version());
        exit(EXIT_SUCCESS);
    default:
        fputs(usage, stdout);
        exit(EXIT_SUCCESS);
    }
}

/* Moves the names to the front of the arguments. */
void parse_options(char **argv) {
    unsigned threads = 2 * cpu_count();
    options.threads = threads < 4 ? 4 : threads > MOST_THREADS ? MOST_THREADS : threads;
    options.seed = (uint64_t)now() % 1000000007;

    char **names = options.names = argv + 1;
    bool only_names = false;
    for (char **next = argv + 1, *argument; (argument = *next++);) {
        if (only_names || *argument != '-' || !argument[1]) {
            *names++ = argument;
        } else if (!(only_names = !strcmp(argument, "--"))) {
            enum option option = find_option(argument);
            const char *equals = strchr(argument, '=');
            apply(option, equals ? equals + 1 : option <= TIMEOUT && *next ? *next++ : NULL);
        }
    }
    *names = NULL;
    for (names = options.names; *names; names++)
        if (!find_scenario(*names))
            bad_usage("there is no scenario '%s'; --list names them", *names);
}
