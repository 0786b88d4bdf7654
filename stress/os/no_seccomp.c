/* For a system, or a toolchain, that has no seccomp. */
#include "../stress.h"

void enter_sandbox(int error, bool all_threads) {
    (void)error, (void)all_threads;
    skip("seccomp is not to be had");
}
