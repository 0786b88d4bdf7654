/* Usage: unload PLUGIN. Loads and unloads a DLL that uses weir, under threads that outlive it. */
#include "common.h"
#include "plugin.h"

enum { THREADS = 4, LOADS = 3 };

static const struct plugin *plugin; /* NULL tells a thread to exit */

static struct user {
    HANDLE thread, go, done;
    void *object;
} users[THREADS];

static DWORD WINAPI use_on_request(void *argument) {
    struct user *self = argument;
    for (await(self->go); plugin; await(self->go)) {
        self->object = plugin->use();
        SetEvent(self->done);
    }
    return 0;
}

static HMODULE load(const char *file) {
    HMODULE module = LoadLibraryA(file);
    CHECK(module);
    plugin = (const struct plugin *)(uintptr_t)GetProcAddress(module, "plugin");
    CHECK(plugin);
    return module;
}

/* Two threads with the same object would be sharing a cache, by an id from an earlier load. */
static void use_on_every_thread(void) {
    for (size_t i = 0; i < THREADS; i++) {
        SetEvent(users[i].go);
        await(users[i].done);
        for (size_t other = 0; other < i; other++)
            CHECK(users[i].object != users[other].object);
    }
}

int main(int argc, char **argv) {
    CHECK_EQ(argc, 2);
    for (struct user *user = users; user < users + THREADS; user++) {
        *user = (struct user){.go = create_event(), .done = create_event()};
        user->thread = start_thread(use_on_request, user);
    }
    for (int i = 0; i < LOADS; i++) {
        HMODULE module = load(argv[1]);
        const void *library = plugin->in_library();
        plugin->open();
        use_on_every_thread();
        CHECK(!plugin->start_maintenance() && !plugin->start_maintenance());
        CHECK(!plugin->stop_maintenance() && !plugin->stop_maintenance());
        plugin->close();
        CHECK(FreeLibrary(module));
        CHECK(!module_at(library, false));
    }
    plugin = NULL;
    for (struct user *user = users; user < users + THREADS; user++) {
        SetEvent(user->go);
        join_thread(user->thread);
    }

    /* A maintenance thread that is left running keeps its code loaded, and lets the process end. */
    HMODULE module = load(argv[1]);
    const void *library = plugin->in_library();
    CHECK_EQ(plugin->start_maintenance(), 0);
    CHECK(FreeLibrary(module));
    CHECK(module_at(library, false));
    return 0;
}
