/* Loads a plugin, runs its tests, and expects dlclose() to unload it. This is C++, as an engine is:
 * a plugin that is the first to load libstdc++ stays loaded with it. */
#include <cstdio>
#include <dlfcn.h>
#include <stdexcept>

int main(int argc, char **argv) try {
    for (int round = 0; round < 2 && argc == 2; round++) {
        void *plugin = dlopen(argv[1], RTLD_NOW);
        void *run_tests = plugin ? dlsym(plugin, "run_tests") : nullptr;
        if (!run_tests)
            throw std::runtime_error(dlerror());
        if (reinterpret_cast<int (*)()>(run_tests)() || dlclose(plugin))
            throw std::runtime_error("the plugin failed");
        if (dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD))
            throw std::runtime_error("the plugin is still loaded: look for 'u' in nm -D's list");
    }
    return argc != 2;
} catch (const std::exception &error) {

    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
