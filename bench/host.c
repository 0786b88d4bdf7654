/* Loads a benchmark program that was built as a shared object, as a server loads a module.
 *
 * The host knows nothing of weir, so the library and its thread-local storage arrive by dlopen().
 */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    if (argc < 2) {
        fprintf(stderr, "usage: %s MODULE WORKLOAD [OPTION=NUMBER]...\n", argv[0]);
        return 2;
    }
    void *module = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    void *entry = module ? dlsym(module, "main") : NULL;
    if (!entry) {
        fprintf(stderr, "%s: %s\n", argv[0], dlerror());
        return 1;
    }
    return ((int (*)(int, char **))entry)(argc - 1, argv + 1);
}
