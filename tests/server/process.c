/* Starts and stops the server, and watches it from outside. */
#include "harness.h"

#include "../uring/refusal.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

struct server server;

/* In a file with no name, which every child inherits and no failure leaves behind. */
void server_make_certificate(void) {
    char pem[32];
    int fd = memfd_create("pem", 0);
    CHECK(fd >= 0);
    snprintf(pem, sizeof pem, "/dev/fd/%d", fd);
    CHECK(setenv("WEIR_TEST_PEM", pem, true) == 0);
    CHECK(system("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "
                 "-subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout /dev/stdout "
                 "2>/dev/null | cat >\"$WEIR_TEST_PEM\" && test -s \"$WEIR_TEST_PEM\"") == 0);
    server.tls = true;
}

static void spawn(const char *options, int stream) {
    char command[256];
    snprintf(command, sizeof command, "%s exec \"$0\" --backend %s --port 0 --threads 2 %s %s",
             server.before ? server.before : "", server.backend,
             server.tls ? "--cert \"$WEIR_TEST_PEM\"" : "", options);
    int ends[2];
    CHECK(pipe2(ends, O_CLOEXEC) == 0);
    server.pid = fork();
    CHECK(server.pid >= 0);
    if (server.pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(ends[1], stream);
        if (!server.sandboxed || refuse_system_call(SYS_io_uring_setup, EPERM))
            execl("/bin/sh", "sh", "-c", command, server.path, (char *)NULL);
        _exit(127);
    }
    close(ends[1]);
    server.output = fdopen(ends[0], "r");
    CHECK(server.output);
}

static const char *next_line(void) {
    static char line[256];
    CHECKF(fgets(line, sizeof line, server.output), "the server has gone");
    return line;
}

static int exit_status(void) {
    int status;
    EVENTUALLY(waitpid(server.pid, &status, WNOHANG) == server.pid);
    CHECKF(WIFEXITED(status), "the server died of signal %d", WTERMSIG(status));
    return WEXITSTATUS(status);
}

void server_start(const char *options) {
    static const char greeting[] = "listening on 127.0.0.1 port ";
    spawn(options, STDOUT_FILENO);
    const char *line = next_line();
    CHECKF(strncmp(line, greeting, strlen(greeting)) == 0, "%s", line);
    server.port = (uint16_t)strtoul(line + strlen(greeting), NULL, 10);
}

/* A sanitizer's report shows in the exit status too. */
void server_stop(void) {
    CHECK(kill(server.pid, SIGTERM) == 0);
    int status = exit_status();
    const char *line = next_line();
    CHECKF(status == 0 && strstr(line, "with 0 connections and 0 buffers in use"), "status %d: %s",
           status, line);
    fclose(server.output);
}

void server_refuses_to_start(const char *options, const char *message) {
    spawn(options, STDERR_FILENO);
    CHECK(exit_status() != 0);
    const char *line = next_line();
    CHECKF(strstr(line, message), "%s: %s", options, line);
    fclose(server.output);
}

uint64_t server_metric(const char *metric, const char *pool) {
    char name[128];
    snprintf(name, sizeof name, "%s{name=\"%s\",", metric, pool);
    CHECK(kill(server.pid, SIGUSR1) == 0);
    uint64_t value = UINT64_MAX;
    size_t len = strlen(name);
    for (const char *line; *(line = next_line()) != '\n';)
        if (strncmp(line, name, len) == 0)
            value = strtoull(strrchr(line, ' '), NULL, 10);
    CHECKF(value != UINT64_MAX, "no metric %s", name);
    return value;
}

/* /proc */

static glob_t proc_files(const char *pattern) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", server.pid, pattern);
    glob_t files;
    CHECK(glob(path, GLOB_NOSORT, NULL, &files) == 0);
    return files;
}

/* Empty if the thread has gone. */
static const char *contents(const char *path) {
    static char text[8 * KIB];
    int fd = open(path, O_RDONLY);
    ssize_t len = read(fd, text, sizeof text - 1);
    text[len > 0 ? len : 0] = '\0';
    close(fd);
    return text;
}

static uint64_t field(const char *text, const char *label) {
    const char *at = strstr(text, label);
    CHECKF(at, "no %s", label);
    return strtoull(at + strlen(label), NULL, 10);
}

uint64_t server_resident(void) {
    glob_t files = proc_files("smaps_rollup");
    uint64_t kib = field(contents(files.gl_pathv[0]), "\nAnonymous:");
    globfree(&files);
    return kib * KIB;
}

size_t server_descriptors(void) {
    glob_t files = proc_files("fd/*");
    size_t count = files.gl_pathc;
    globfree(&files);
    return count;
}

/* How often the server's threads have gone to sleep, or 0 if one is awake. They are picked by name,
 * because TSan adds a thread that wakes by the clock. */
static uint64_t times_slept(void) {
    glob_t files = proc_files("task/*/status");
    uint64_t total = 0;
    int threads = 0, asleep = 0;
    for (size_t i = 0; i < files.gl_pathc; i++) {
        const char *status = contents(files.gl_pathv[i]);
        if (strstr(status, "Name:\tworker\n") || strstr(status, "Name:\tacceptor\n")) {
            threads++;
            asleep += strstr(status, "State:\tS") != NULL;
            total += field(status, "\nvoluntary_ctxt_switches:");
        }
    }
    globfree(&files);
    CHECK(threads > 1);
    return asleep == threads ? total : 0;
}

bool server_sleeps(void) {
    uint64_t before = times_slept();
    if (before == 0)
        return false;
    usleep(500 * 1000);
    return times_slept() == before;
}
