/* See server.h. A keeper process owns the server, and takes orders over a socket. The end of that
 * socket, even by SIGKILL of the test, is the order to clean up. */
#include "server.h"
#include "system.h"

#include <dirent.h>
#include <errno.h>
#include <ftw.h>
#include <grp.h>
#include <libpq-fe.h>
#include <limits.h>
#include <pwd.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* These are a keeper's. */
static const char *programs, *folder, *conninfo;
static pid_t postmaster;

static void describe(struct server *server) {
    snprintf(server->conninfo, sizeof server->conninfo,
             "host=%s port=5432 user=weir dbname=postgres", server->folder);
}

/* Returns the state of a process, as ps(1) shows it, or 0 if it has gone. */
static char state_of(pid_t pid, pid_t *parent) {
    char path[64], text[512] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    int file = open(path, O_RDONLY);
    const char *end = file >= 0 && read(file, text, sizeof text - 1) > 0 ? strrchr(text, ')') : 0;
    if (file >= 0)
        close(file);
    if (!end)
        return 0;
    *parent = (pid_t)strtol(end + 4, NULL, 10);
    return end[2];
}

static void signal_process(pid_t pid, int signal) {
    pid_t parent;
    char state;
    kill(pid, signal);
    if (signal == SIGSTOP)
        AWAIT(!(state = state_of(pid, &parent)) || state == 'T' || state == 'Z');
}

/* Each has a session of its own, so no process group holds them. The postmaster must be stopped:
 * it then starts no others, and reaps none whose id could pass to a stranger. */
static void signal_backends(int signal) {
    DIR *all = opendir("/proc");
    for (struct dirent *entry; all && (entry = readdir(all));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10), parent;
        if (pid > 0 && state_of(pid, &parent) && parent == postmaster)
            signal_process(pid, signal);
    }
    if (all)
        closedir(all);
}

static void freeze(void) {
    signal_process(postmaster, SIGSTOP);
    signal_backends(SIGSTOP);
}

static void thaw(void) {
    signal_process(postmaster, SIGSTOP);
    signal_backends(SIGCONT);
    signal_process(postmaster, SIGCONT);
}

/* The keeper is a subreaper, so it waits for any backend that outlives the postmaster too. */
static void stop(int signal) {
    if (postmaster > 0) {
        thaw();
        kill(postmaster, signal);
    }
    while (wait(NULL) > 0)
        continue;
    postmaster = 0;
}

static pid_t spawn(const char *const *arguments) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", strcmp(arguments[0], "cp") ? programs : "/bin",
             arguments[0]);
    pid_t pid = fork();
    if (pid)
        return pid;
    int log = open("log", O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    const char *named[32] = {path}; /* they find each other by the name that they are run by */
    for (size_t i = 1; arguments[i]; i++)
        named[i] = arguments[i];
    execv(path, (char *const *)named);
    perror(path);
    _exit(127);
}

/* It is much quicker to copy a cluster than to make one. */
static bool initialise(const struct server *like) {
    int status;
    char data[64];
    snprintf(data, sizeof data, "%s/data", like ? like->folder : "");
    pid_t pid = spawn(like ? (const char *[]){"cp", "-a", data, "data", NULL}
                           : (const char *[]){"initdb", "-D", "data", "-U", "weir", "--no-sync",
                                              "--no-locale", "--auth-local=trust",
                                              "--auth-host=reject", NULL});
    return pid > 0 && waitpid(pid, &status, 0) == pid && status == 0;
}

static bool start(void) {
    postmaster = spawn((const char *[]){"postgres", "-D", "data", "-k", folder, "-p", "5432", "-h",
                                        "", "-F", "--shared_buffers=8MB", "--autovacuum=off",
                                        "--dynamic_shared_memory_type=mmap", NULL});
    while (postmaster > 0 && PQping(conninfo) != PQPING_OK) {
        if (waitpid(postmaster, NULL, WNOHANG))
            postmaster = 0;
        usleep(2000);
    }
    return postmaster > 0;
}

static bool obey(enum order order) {
    if (order == START)
        return !postmaster && start();
    if (postmaster <= 0)
        return false;
    if (order == FREEZE)
        freeze();
    else if (order == THAW)
        thaw();
    else
        stop(order == STOP ? SIGINT : SIGQUIT);
    return true;
}

static bool give_up_root(void) {
    if (geteuid())
        return true;
    const struct passwd *user = getpwnam("nobody");
    return user && !setgroups(0, NULL) && !setgid(user->pw_gid) && !setuid(user->pw_uid);
}

static void show_log(void) {
    FILE *log = fopen("log", "r");
    for (char line[256]; log && fgets(line, sizeof line, log);)
        fputs(line, stderr);
    if (log)
        fclose(log);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

/* In a session of its own, it outlasts a signal to the test's process group. */
static _Noreturn void keep(struct server *server, const struct server *like) {
    int channel = server->channel;
    signal(SIGPIPE, SIG_IGN);
    /* Not TMPDIR, which may be closed to the server's user, or too long for a socket's name. */
    strcpy(server->folder, "/tmp/weir-postgres-XXXXXX");
    CHECK(setsid() > 0 && give_up_root() && !prctl(PR_SET_CHILD_SUBREAPER, 1) &&
          (folder = mkdtemp(server->folder)));
    describe(server);
    conninfo = server->conninfo;
    bool well =
        !chdir(folder) && initialise(like) && write(channel, folder, sizeof server->folder) > 0;
    for (enum order order; well && read(channel, &order, sizeof order) > 0;)
        well = obey(order) && write(channel, "", 1) > 0;
    stop(SIGQUIT);
    if (!well)
        show_log();
    _exit(nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS) || !well);
}

/* PGHOSTADDR or PGSERVICE could send the test to another server. */
static void forget_settings(void) {
    for (char **entry = environ; *entry;) {
        char name[128];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(*entry, "="), *entry);
        bool found = !strncmp(name, "PG", 2) && getenv(name) && !unsetenv(name);
        entry = found ? environ : entry + 1;
    }
}

void servers_create(struct server *servers, size_t count, const char *bin) {
    programs = bin;
    forget_settings();
    for (struct server *server = servers; server < servers + count; server++) {
        int ends[2];
        CHECK(!socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends));
        fflush(stdout);
        CHECK((server->keeper = fork()) >= 0);
        server->channel = ends[!server->keeper];
        close(ends[!!server->keeper]);
        if (!server->keeper) {
            for (struct server *other = servers; other < server; other++)
                close(other->channel);
            keep(server, server == servers ? NULL : servers);
        }
        CHECK_EQ(read(server->channel, server->folder, sizeof server->folder),
                 sizeof server->folder);
        describe(server);
    }
}

void server_do(const struct server *server, enum order order) {
    char done;
    CHECK(write(server->channel, &order, sizeof order) > 0);
    CHECK_EQ(read(server->channel, &done, 1), 1);
}

void servers_destroy(struct server *servers, size_t count) {
    for (size_t i = 0; i < count; i++)
        close(servers[i].channel);
    for (size_t i = 0; i < count; i++) {
        int status;
        CHECK(waitpid(servers[i].keeper, &status, 0) == servers[i].keeper && status == 0);
        CHECK(access(servers[i].folder, F_OK) && errno == ENOENT);
    }
}
