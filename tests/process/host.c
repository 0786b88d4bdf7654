/* Loads the plugin that $PLUGIN names. The host itself is not linked with weir. */
#include "cases.h"
#include "hit_plugin.h"
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/wait.h>

static const char *plugin_path(void) {
    const char *path = getenv("PLUGIN");
    CHECK(path);
    return path;
}

static void *load(const char *path) {
    void *plugin = dlopen(path, RTLD_NOW);
    if (!plugin)
        check_failed(__FILE__, __LINE__, dlerror());
    return plugin;
}

static void *load_and_call(const char *path, struct worker *worker) {
    void *plugin = load(path);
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
static void use_up_static_tls(void) {
    const char *path = getenv("FILLER");
    CHECK(path);
    int filler = open(path, O_RDONLY);
    for (int count = 0; dlopen(path_of_a_copy(filler), RTLD_NOW); count++)
        if (count == 900)
            skip("this loader has more static TLS than we have descriptors");
    CHECK(strstr(dlerror(), "TLS"));
}

static void no_static_tls_to_spare(void) {
    use_up_static_tls();
    struct worker worker;
    worker_start(&worker);
    load_and_call(plugin_path(), &worker);
    worker_stop(&worker);
}

/* The rest are for hit_plugin.c. */

static const struct hit_plugin *load_hit_plugin(const char *path) {
    const struct hit_plugin *calls = dlsym(load(path), "hit_plugin");
    CHECK(calls);
    return calls;
}

/* One plugin makes a pool and a heap, and both use them. If weir is static, each has its own copy.
 * One thread is older than the plugins, and one younger. */
static void check_calls_per_hit(size_t expected) {
    struct worker workers[2];
    worker_start(&workers[0]);
    const struct hit_plugin *plugins[2] = {load_hit_plugin(plugin_path())};
    plugins[1] = load_hit_plugin(path_of_a_copy(open(plugin_path(), O_RDONLY)));
    worker_start(&workers[1]);
    for (size_t maker = 0; maker < 2; maker++) {
        struct hit_trial trials[2];
        plugins[maker]->create(&trials[0]);
        trials[1] = trials[0];
        for (size_t user = 0; user < 2; user++) {
            for (size_t i = 0; i < 2; i++) {
                struct hit_trial before = trials[i];
                worker_call(&workers[i], plugins[user]->hit, &trials[i]);
                CHECK_EQ(trials[i].calls, expected * HITS_IN_A_TRIAL);
                /* A thread has one cache, whichever copy it goes through. */
                CHECK(!user ||
                      (trials[i].object == before.object && trials[i].block == before.block));
            }
            CHECK(trials[0].object != trials[1].object && trials[0].block != trials[1].block);
        }
    }
    worker_stop(&workers[0]);
    worker_stop(&workers[1]);
}

static void hits_are_inline(void) {
#if !defined(__x86_64__) && !defined(__aarch64__)
    skip("weir_acquire() is a call on this processor");
#endif
    check_calls_per_hit(0);
}

static void hits_take_one_call_with_no_static_tls(void) {
    use_up_static_tls();
    check_calls_per_hit(1);
}

MAIN(CASE(unloading), CASE(many_plugins), CASE(no_static_tls_to_spare), CASE(hits_are_inline),
     CASE(hits_take_one_call_with_no_static_tls))
