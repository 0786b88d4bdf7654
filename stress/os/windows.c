/* os.h, for Windows. */
#include "../stress.h"

#include "../../src/os/windows/win32.h"
#include <psapi.h>
#include <stdio.h>
#include <stdlib.h>

static HANDLE made(HANDLE handle, const char *call) {
    CHECK(handle, "%s failed with error %lu", call, GetLastError());
    return handle;
}

struct thread {
    HANDLE handle;
    void (*body)(void *);
    void *argument;
    step *exit_step;
    struct worker *exit_worker;
};

static DWORD own_thread = TLS_OUT_OF_INDEXES; /* the slot that has a thread's struct */

static DWORD WINAPI run_thread(void *argument) {
    struct thread *thread = argument;
    TlsSetValue(own_thread, thread);
    thread->body(thread->argument);
    return 0;
}

struct thread *start_thread(void (*body)(void *), void *argument) {
    struct thread *thread = malloc(sizeof *thread);
    CHECK(thread, "out of memory");
    *thread = (struct thread){.body = body, .argument = argument};
    thread->handle = made(CreateThread(NULL, 0, run_thread, thread, 0, NULL), "CreateThread");
    return thread;
}

bool join_thread(struct thread *thread) {
    WaitForSingleObject(thread->handle, INFINITE);
    CloseHandle(thread->handle);
    CHECK(!thread->exit_step, "a thread exited without calling its TLS callbacks");
    free(thread);
    return true;
}

void at_thread_exit(step *last, struct worker *worker) {
    struct thread *thread = TlsGetValue(own_thread);
    thread->exit_step = last;
    thread->exit_worker = worker;
}

static void NTAPI take_exit_step(void *module, DWORD event, void *reserved) {
    (void)module, (void)reserved;
    struct thread *thread = event == DLL_THREAD_DETACH ? TlsGetValue(own_thread) : NULL;
    if (thread && thread->exit_step) {
        thread->exit_step(thread->exit_worker);
        thread->exit_step = NULL;
    }
}

/* After the library's, which is in .CRT$XLB or in a DLL. */
TLS_CALLBACK(".CRT$XLY", stress_tls_callback, take_exit_step);

void yield(void) {
    SwitchToThread();
}

/* Sleep() would last until a tick of the scheduler, up to 16 ms away. */
void nap(int64_t nanoseconds) {
    HANDLE timer =
        CreateWaitableTimerExW(NULL, NULL, CREATE_WAITABLE_TIMER_HIGH_RESOLUTION, TIMER_ALL_ACCESS);
    timer = timer ? timer : made(CreateWaitableTimerW(NULL, FALSE, NULL), "CreateWaitableTimer");
    LARGE_INTEGER due = {.QuadPart = -(nanoseconds / 100 + 1)};
    CHECK(SetWaitableTimer(timer, &due, 0, NULL, NULL, FALSE), "SetWaitableTimer failed");
    WaitForSingleObject(timer, INFINITE);
    CloseHandle(timer);
}

int64_t now(void) {
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return ticks.QuadPart / rate.QuadPart * SECOND +
           ticks.QuadPart % rate.QuadPart * SECOND / rate.QuadPart;
}

unsigned cpu_count(void) {
    return GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}

/* The system's own would make each call a trip to Wine's server. */
struct semaphore {
    SRWLOCK lock;
    CONDITION_VARIABLE posted;
    unsigned count;
};

struct semaphore *semaphore_create(void) {
    struct semaphore *semaphore = calloc(1, sizeof *semaphore);
    CHECK(semaphore, "out of memory");
    return semaphore;
}

void semaphore_destroy(struct semaphore *semaphore) {
    free(semaphore);
}

void semaphore_post(struct semaphore *semaphore) {
    AcquireSRWLockExclusive(&semaphore->lock);
    semaphore->count++;
    WakeConditionVariable(&semaphore->posted);
    ReleaseSRWLockExclusive(&semaphore->lock);
}

static bool count_down(struct semaphore *semaphore, bool may_wait) {
    AcquireSRWLockExclusive(&semaphore->lock);
    while (may_wait && !semaphore->count)
        SleepConditionVariableSRW(&semaphore->posted, &semaphore->lock, INFINITE, 0);
    bool taken = semaphore->count;
    semaphore->count -= taken;
    ReleaseSRWLockExclusive(&semaphore->lock);
    return taken;
}

void semaphore_wait(struct semaphore *semaphore) {
    count_down(semaphore, true);
}

bool semaphore_try(struct semaphore *semaphore) {
    return count_down(semaphore, false);
}

/* A child inherits the mapping that holds this, and finds its handle in the environment. */
#define MAPPING_VARIABLE "WEIR_STRESS_REPORT"

static struct shared {
    struct report report;
    _Atomic int64_t deadline;
} *shared;

static _Noreturn void give_up(const char *call) {
    fprintf(stderr, "weir-stress: %s: error %lu\n", call, GetLastError());
    exit(EXIT_FAILURE);
}

/* In place of a dialog or a debugger, either of which would wait for someone. */
static LONG WINAPI end_with_code(EXCEPTION_POINTERS *exception) {
    TerminateProcess(GetCurrentProcess(), exception->ExceptionRecord->ExceptionCode);
    return EXCEPTION_EXECUTE_HANDLER;
}

void share_report(void) {
    char text[32];
    DWORD length = GetEnvironmentVariableA(MAPPING_VARIABLE, text, sizeof text);
    bool is_child = length && length < sizeof text;
    SECURITY_ATTRIBUTES inherited = {sizeof inherited, NULL, TRUE};
    HANDLE mapping = is_child ? (HANDLE)(uintptr_t)strtoull(text, NULL, 10)
                              : CreateFileMappingW(INVALID_HANDLE_VALUE, &inherited, PAGE_READWRITE,
                                                   0, sizeof *shared, NULL);
    if (!mapping || !(shared = MapViewOfFile(mapping, FILE_MAP_WRITE, 0, 0, sizeof *shared)))
        give_up("MapViewOfFile");
    report = &shared->report;
    if (is_child) {
        own_thread = TlsAlloc();
        SetUnhandledExceptionFilter(end_with_code);
        run_as_child();
    }
    snprintf(text, sizeof text, "%llu", (unsigned long long)(uintptr_t)mapping);
    SetEnvironmentVariableA(MAPPING_VARIABLE, text);
}

/* The processes in it end when it is closed, as it is if we are killed. */
static HANDLE create_job(void) {
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {
        .BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    };
    HANDLE job = CreateJobObjectW(NULL, NULL);
    if (!job ||
        !SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits))
        give_up("CreateJobObject");
    return job;
}

static HANDLE start_child(HANDLE job) {
    static wchar_t program[1 << 15];
    STARTUPINFOW startup = {.cb = sizeof startup};
    PROCESS_INFORMATION child;
    if (!GetModuleFileNameW(NULL, program, LENGTH(program)) ||
        !CreateProcessW(program, GetCommandLineW(), NULL, NULL, TRUE, CREATE_SUSPENDED, NULL, NULL,
                        &startup, &child))
        give_up("CreateProcess");
    AssignProcessToJobObject(job, child.hProcess);
    ResumeThread(child.hThread);
    CloseHandle(child.hThread);
    return child.hProcess;
}

void supervise_child(void) {
    restart_watchdog();
    HANDLE job = create_job(), child = start_child(job);
    DWORD status;
    while ((status = WaitForSingleObject(child, 100)) == WAIT_TIMEOUT &&
           now() < relaxed_load(&shared->deadline))
        continue;
    if (status == WAIT_TIMEOUT) {
        TerminateProcess(child, EXIT_FAILURE);
        WaitForSingleObject(child, INFINITE);
        child_hung();
    } else if (!GetExitCodeProcess(child, &status) || status) {
        child_failed("crash: exit code %#lx", status);
    }
    CloseHandle(child);
    CloseHandle(job);
}

void restart_watchdog(void) {
    relaxed_store(&shared->deadline, now() + options.timeout * SECOND);
}

void end_child(void) {
    TerminateProcess(GetCurrentProcess(), EXIT_FAILURE);
    abort();
}

const char *system_lacks(unsigned traits) {
    return traits & FORKING      ? "Windows has no fork"
           : traits & CANCELLING ? "Windows does not cancel threads"
           : traits & SANDBOX    ? "Windows has no seccomp"
                                 : NULL;
}

bool map_at(void *address, size_t size) {
    return VirtualAlloc(address, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE) == address;
}

uint64_t resident_kib(void) {
    PROCESS_MEMORY_COUNTERS memory;
    CHECK(GetProcessMemoryInfo(GetCurrentProcess(), &memory, sizeof memory),
          "GetProcessMemoryInfo failed");
    return memory.WorkingSetSize / 1024;
}

bool stderr_is_terminal(void) {
    HANDLE output = GetStdHandle(STD_ERROR_HANDLE);
    DWORD mode;
    return GetConsoleMode(output, &mode) &&
           SetConsoleMode(output, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

/* The steps of posix_steps.c. Scenarios that are about them are skipped, and `mixed` takes a burst
 * in their place. */

void cancel_thread(struct worker *worker) {
    burst(worker);
}

void fork_child(struct worker *worker) {
    burst(worker);
}
