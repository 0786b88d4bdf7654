/* What the larger examples share; see support.h. */
#include "support.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static const char *program = "example";

static _Noreturn void print_help(const char *about, const struct setting *settings) {
    printf("Usage: %s [OPTION]...\n%s\n\n", program, about);
    for (const struct setting *s = settings; s->name; s++) {
        printf("  %12s %s  %s", s->name, s->max ? "N" : " ", s->help);
        if (s->max)
            printf(" (default %zu)", *s->value);
        putchar('\n');
    }
    exit(0);
}

static size_t read_number(const struct setting *setting, const char *text) {
    char *end;
    unsigned long long number = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || number < setting->min || number > setting->max) {
        fprintf(stderr, "%s: %s needs a number from %zu to %zu, not '%s'\n", program, setting->name,
                setting->min, setting->max, text);
        exit(2);
    }
    return (size_t)number;
}

void read_settings(int argc, char **argv, const char *about, const struct setting *settings) {
    program = strrchr(*argv, '/') ? strrchr(*argv, '/') + 1 : *argv;
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], "--help") == 0)
            print_help(about, settings);
    for (int i = 1; i < argc; i++) {
        const struct setting *s = settings;
        while (s->name && strcmp(argv[i], s->name) != 0)
            s++;
        if (!s->name) {
            fprintf(stderr, "%s: unknown option '%s'; try --help\n", program, argv[i]);
            exit(2);
        }
        *s->value = s->max ? read_number(s, ++i < argc ? argv[i] : "") : 1;
    }
}

void fail(const char *what, int error) {
    fflush(stdout);
    fprintf(stderr, "%s: %s%s%s\n", program, what, error ? ": " : "", error ? strerror(error) : "");
    _Exit(1); /* not exit(): other threads are still running */
}

void *allocate(size_t count, size_t size) {
    void *memory = __builtin_mul_overflow(count, size, &size) ? NULL : malloc_aligned(64, size);
    if (!memory)
        fail("cannot allocate", ENOMEM);
    return memset(memory, 0, size);
}

pthread_t start_thread(void *(*run)(void *), void *argument) {
    pthread_t thread;
    must(pthread_create(&thread, NULL, run, argument), "cannot start a thread");
    return thread;
}

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}
