/* Finds out whether the system refuses io_uring, and makes it refuse. */
#ifndef TESTS_URING_REFUSAL_H
#define TESTS_URING_REFUSAL_H

#include <errno.h>
#include <linux/filter.h>
#include <linux/io_uring.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Returns 0, or why there are no buffer rings. It asks the kernel directly, so that a bug in weir
 * cannot turn into a skip. The flag is as old as buffer rings are.
 *
 * A child asks. Some time after a ring is closed, the kernel interrupts the thread that made it,
 * and a socket call with a timeout would then fail with EINTR. */
static inline int uring_refusal(void) {
    pid_t child = fork();
    if (child == 0) {
        struct io_uring_params params = {.flags = IORING_SETUP_COOP_TASKRUN};
        _exit(syscall(SYS_io_uring_setup, 1, &params) < 0 ? errno : 0);
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) != child)
        abort();
    if (WIFSIGNALED(status) && WTERMSIG(status) != SIGSYS)
        abort();
    return WIFEXITED(status) ? WEXITSTATUS(status) : EPERM; /* a sandbox may kill the caller */
}

/* From now on, one system call fails for this thread and its children, as in a container. */
static inline bool refuse_system_call(unsigned number, unsigned error) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof rules / sizeof *rules, rules};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

#endif
