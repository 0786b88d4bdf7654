/* The process around a pool: threads that come and go, fork, a sandbox, and high addresses. */
#include "stress.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#if __has_include(<linux/seccomp.h>)
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#endif

/* A short thread borrows the worker that starts it, which leaves the pool alone until the join. */

static pthread_key_t exit_key;

static void burst_at_exit(void *worker) {
    burst(worker);
}

/* Made after the library's key, so its destructor usually runs when the thread's id has gone. */
static void make_exit_key(void) {
    succeeds(pthread_key_create(&exit_key, burst_at_exit), "pthread_key_create");
}

static void *live_briefly(void *worker) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    burst(worker);
    produce(worker);
    pthread_once(&once, make_exit_key);
    pthread_setspecific(exit_key, worker);
    return NULL;
}

/* The thread leaves objects in its cache, and others in use for someone else to release. */
void short_thread(struct worker *worker) {
    pthread_join(start_thread(live_briefly, worker), NULL);
}

static void *wait_until_cancelled(void *argument) {
    struct worker *worker = argument;
    worker->requests[0].error = weir_acquire_timed(worker->rig->pool, WEIR_FOREVER, worker->hand);
    return NULL;
}

/* A thread that is cancelled just as it is served must pass the object on. */
void cancel_thread(struct worker *worker) {
    struct rig *rig = worker->rig;
    struct entry entry = ledger_enter(&rig->objects, 1, true);
    pthread_t thread = start_thread(wait_until_cancelled, worker);
    for (size_t turns = below(&worker->random, 4); turns; turns--)
        sched_yield();
    pthread_cancel(thread);
    void *result;
    pthread_join(thread, &result);
    if (result == PTHREAD_CANCELED) {
        worker->counts[CANCELLED]++;
    } else if (worker->requests[0].error) {
        refused(worker, &rig->objects, entry, worker->requests[0].error);
    } else {
        own(worker, worker->hand, 1);
        give(worker, 1);
    }
    ledger_settle(&rig->objects, 1);
}

/* The child can acquire everything, twice over, but for what the vanished threads had asked for. */
static void check_child(struct worker *worker) {
    struct rig *rig = worker->rig;
    alarm(options.timeout);
    if (relaxed_load(&rig->closing))
        return;
    /* An object that a vanished thread had in a hook is gone, with no `destruct` to say so. */
    relaxed_store(&rig->alive, stats_of(rig).built);
    size_t demand = ledger_demand(&rig->objects), first = exhaust(worker, false);
    CHECK(first + demand >= rig->objects.limit,
          "after a fork, %zu of %zu objects can be acquired, and other threads held at most %zu",
          first, rig->objects.limit, demand);
    size_t second = exhaust(worker, false);
    CHECK(second == first, "after a fork, %zu objects were released but %zu came back", first,
          second);
}

void fork_child(struct worker *worker) {
    struct rig *rig = worker->rig;
    /* A sanitizer's malloc may stay locked in the child, so make this thread's caches now. */
    burst(worker);
    if (rig->parts)
        weir_release(rig->parts, weir_acquire(rig->parts));

    pid_t child = fork();
    succeeds(child < 0 ? errno : 0, "fork");
    if (!child) {
        check_child(worker);
        _exit(0);
    }
    int status;
    succeeds(waitpid(child, &status, 0) < 0 ? errno : 0, "waitpid");
    CHECK(!status, "the child of a fork ended with status %#x", (unsigned)status);
    worker->counts[FORKS]++;
}

/* Makes membarrier fail with `error`: on the calling thread, or on all of this process's. */
static void enter_sandbox(int error, bool all_threads) {
#if __has_include(<linux/seccomp.h>)
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_membarrier, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (unsigned)error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {LENGTH(rules), rules};
    if (!prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) &&
        !syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, all_threads ? SECCOMP_FILTER_FLAG_TSYNC : 0,
                 &program))
        return;
#else
    (void)error, (void)all_threads;
#endif
    skip("seccomp is not to be had");
}

void maybe_start_sandboxed(struct rig *rig) {
    if (one_in(&rig->random, 4))
        enter_sandbox(EPERM, true);
}

void refuse_membarrier(struct worker *worker) {
    struct rig *rig = worker->rig;
    if (!relaxed_load(&rig->sandboxed) && one_in(&worker->random, 2)) {
        relaxed_store(&rig->sandboxed, true);
        fence(); /* pairs with ledger_overloaded(), in refused() */
        enter_sandbox(EPERM, true);
        worker->counts[SANDBOXES]++;
    }
    squeeze(worker);
}

static void *squeeze_in_a_sandbox(void *argument) {
    struct worker *worker = argument;
    enter_sandbox(one_in(&worker->random, 2) ? EPERM : ENOMEM, false);
    squeeze(worker);
    return NULL;
}

/* A filter ends with its thread, so this drain's membarrier fails and the next one's may work. */
void sandboxed_thread(struct worker *worker) {
    relaxed_store(&worker->rig->sandboxed, true);
    fence(); /* pairs with ledger_overloaded(), in refused() */
    pthread_join(start_thread(squeeze_in_a_sandbox, worker), NULL);
    worker->counts[SANDBOXES]++;
}

/* Tries for the top of the widest address space first, and works down from there. */
static void *map_highest(size_t size) {
    for (uintptr_t half = UINTPTR_MAX / 2 + 1; half > size; half /= 2) {
        for (uintptr_t gap = size; gap < half; gap *= 2) {
            void *wanted = (void *)(2 * half - gap);
            void *memory =
                mmap(wanted, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            if (memory == wanted)
                return memory;
            if (memory != MAP_FAILED)
                munmap(memory, size);
        }
    }
    fail("no memory could be mapped");
}

/* A pool that borrowed a pointer's upper bits, or took one for signed, would break here. */
void use_high_memory(struct rig *rig) {
    enum { SIZE = 1 << 20 };

    static char *memory;
    if (!memory) {
        memory = map_highest(SIZE);
        note("memory at %p", (void *)memory);
    }
    rig->config.memory = memory;
    rig->config.memory_size = SIZE;
}
