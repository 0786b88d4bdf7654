/* Loads the plugin that $PLUGIN names. The host itself is not linked with weir. */
#include "cases.h"
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/wait.h>

static const char *plugin_path(void) {
    const char *path = getenv("PLUGIN");
    CHECK(path);
    return path;
}

static void *load_and_call(const char *path, struct worker *worker) {
    void *plugin = dlopen(path, RTLD_NOW);
    if (!plugin)
        check_failed(__FILE__, __LINE__, dlerror());
    void *(*work)(void *) = (void *(*)(void *))dlsym(plugin, "plugin_work");
    CHECK(work);
    worker_call(worker, work, NULL);
    work(NULL);
    return plugin;
}

/* A thread's exit, a fork and the process's exit each run hooks that the plugin may have left. */
static void unloading(void) {
    struct worker worker;
    worker_start(&worker);
    for (int i = 0; i < 20; i++) {
        CHECK_EQ(dlclose(load_and_call(plugin_path(), &worker)), 0);
        CHECK(!dlopen(plugin_path(), RTLD_NOW | RTLD_NOLOAD));
    }
    worker_stop(&worker);
    pid_t child = fork();
    if (!child)
        exit(0);
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

/* The loader takes each copy of a file for another plugin. */
static const char *path_of_a_copy(int original) {
    static char path[32];
    int copy = memfd_create("plugin", 0);
    CHECK(sendfile(copy, original, &(off_t){0}, 256 * MIB) > 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", copy);
    return path;
}

static void many_plugins(void) {
    void *plugins[64];
    struct worker worker;
    worker_start(&worker);
    int original = open(plugin_path(), O_RDONLY);
    for (size_t i = 0; i < LENGTH(plugins); i++) {
        plugins[i] = load_and_call(path_of_a_copy(original), &worker);
        CHECK(!i || plugins[i] != plugins[i - 1]);
    }
    for (size_t i = 0; i < LENGTH(plugins); i += 2)
        CHECK_EQ(dlclose(plugins[i]), 0);
    worker_stop(&worker);
}

/* Other plugins, such as a graphics driver, have taken it all. $FILLER names one. */
static void no_static_tls_to_spare(void) {
    const char *path = getenv("FILLER");
    CHECK(path);
    int filler = open(path, O_RDONLY);
    for (int count = 0; dlopen(path_of_a_copy(filler), RTLD_NOW); count++)
        if (count == 900)
            skip("this loader has more static TLS than we have descriptors");
    CHECK(strstr(dlerror(), "TLS"));
    struct worker worker;
    worker_start(&worker);
    load_and_call(plugin_path(), &worker);
    worker_stop(&worker);
}

MAIN(CASE(unloading), CASE(many_plugins), CASE(no_static_tls_to_spare))
