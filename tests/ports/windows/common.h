/* What the programs in this folder share. Each fails by aborting. */
#ifndef TESTS_WINDOWS_COMMON_H
#define TESTS_WINDOWS_COMMON_H

#include "../../../src/os/windows/win32.h"
#include "../../support/check.h"
#include <errno.h>
#include <string.h>

static inline HANDLE start_thread(LPTHREAD_START_ROUTINE body, void *argument) {
    HANDLE thread = CreateThread(NULL, 0, body, argument, 0, NULL);
    CHECK(thread);
    return thread;
}

static inline void await(HANDLE handle) {
    CHECK_EQ(WaitForSingleObject(handle, 60000), WAIT_OBJECT_0);
}

static inline void join_thread(HANDLE thread) {
    await(thread);
    CloseHandle(thread);
}

/* One that lets a single wait through each time that it is set. */
static inline HANDLE create_event(void) {
    HANDLE event = CreateEventW(NULL, FALSE, FALSE, NULL);
    CHECK(event);
    return event;
}

#endif
