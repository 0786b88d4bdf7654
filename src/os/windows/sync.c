/* Locks, waits and the clock on Windows. */
#include "../os.h"

#include "../../base/sync.h"
#include "win32.h"

_Static_assert(sizeof(sync_mutex) == sizeof(SRWLOCK) &&
                   sizeof(sync_cond) == sizeof(CONDITION_VARIABLE),
               "each stands in for the system's type");

void weir__os_lock(sync_mutex *mutex) {
    AcquireSRWLockExclusive((SRWLOCK *)mutex);
}

bool weir__os_trylock(sync_mutex *mutex) {
    return TryAcquireSRWLockExclusive((SRWLOCK *)mutex);
}

void weir__os_unlock(sync_mutex *mutex) {
    ReleaseSRWLockExclusive((SRWLOCK *)mutex);
}

void weir__os_signal(sync_cond *cond) {
    WakeConditionVariable((CONDITION_VARIABLE *)cond);
}

void weir__os_broadcast(sync_cond *cond) {
    WakeAllConditionVariable((CONDITION_VARIABLE *)cond);
}

void weir__os_wait(sync_cond *cond, sync_mutex *mutex, int64_t deadline) {
    DWORD limit = milliseconds_until(deadline);
    SleepConditionVariableSRW((CONDITION_VARIABLE *)cond, (SRWLOCK *)mutex, limit, 0);
}

int64_t weir__os_now(void) {
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return ticks.QuadPart / rate.QuadPart * 1000000000 +
           ticks.QuadPart % rate.QuadPart * 1000000000 / rate.QuadPart;
}

/* The system's quicker clocks can be 16 ms behind, and start from another zero. */
int64_t weir__os_coarse_now(void) {
    return weir__os_now();
}

void weir__os_yield(void) {
    SwitchToThread();
}

/* Sleep() lasts until a tick of the scheduler, up to 16 ms away. It is for when there is no better
 * timer, as before Windows 10 version 1803. */
void weir__os_sleep(long ns) {
    HANDLE timer = CreateWaitableTimerExW(NULL, NULL, CREATE_WAITABLE_TIMER_HIGH_RESOLUTION,
                                          TIMER_MODIFY_STATE | SYNCHRONIZE);
    LARGE_INTEGER due = {.QuadPart = -(ns / 100 + 1)}; /* negative, for "from now" */
    if (timer && SetWaitableTimer(timer, &due, 0, NULL, NULL, FALSE))
        WaitForSingleObject(timer, INFINITE);
    else
        Sleep(whole_milliseconds(ns));
    if (timer)
        CloseHandle(timer);
}
