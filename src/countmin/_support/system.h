/* The few calls that operating systems spell differently and that must work without the GIL. */
#ifndef COUNTMIN_SYSTEM_H
#define COUNTMIN_SYSTEM_H

#include "shims.h"

#ifdef _WIN32

#define shim_yield() ((void)SwitchToThread())
#define shim_nap() Sleep(1)
#define shim_rough_time() 0
#define shim_at_fork(before, in_parent, in_child) ((void)0)
#define shim_reopen(file, path) 0

static inline int64_t shim_elapsed_time(void) {
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return ticks.QuadPart / rate.QuadPart * 1000000000 +
           ticks.QuadPart % rate.QuadPart * 1000000000 / rate.QuadPart;
}
static inline int shim_byte_call(intptr_t file, uint64_t byte, int unlock, DWORD flags) {
    OVERLAPPED place = {0};
    place.Offset = (DWORD)byte;
    place.OffsetHigh = (DWORD)(byte >> 32);
    if (unlock) return UnlockFileEx((HANDLE)file, 0, 1, 0, &place);
    if (LockFileEx((HANDLE)file, flags | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &place)) return 1;
    return GetLastError() == ERROR_LOCK_VIOLATION ? 0 : -1;
}
#define shim_lock_byte(file, byte, alone) \
    shim_byte_call((file), (byte), 0, (alone) ? LOCKFILE_EXCLUSIVE_LOCK : 0)
#define shim_unlock_byte(file, byte) ((void)shim_byte_call((file), (byte), 1, 0))
#define shim_byte_is_free(file, byte) \
    (shim_lock_byte((file), (byte), 1) == 1 && shim_byte_call((file), (byte), 1, 0))
static inline int64_t shim_write(intptr_t file, const void *data, size_t size) {
    DWORD written = 0;
    if (WriteFile((HANDLE)file, data, (DWORD)size, &written, NULL)) return written;
    return GetLastError() == ERROR_DISK_FULL ? -ENOSPC : -EIO;
}

#else

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define shim_yield() ((void)sched_yield())
#define shim_nap() ((void)usleep(100))
#define shim_at_fork(before, in_parent, in_child) ((void)pthread_atfork(before, in_parent, in_child))

static inline int64_t shim_clock(clockid_t clock) {
    struct timespec time = {0, 0};
    clock_gettime(clock, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}
#ifdef __linux__
#define shim_elapsed_time() shim_clock(CLOCK_BOOTTIME)
#define shim_rough_time() shim_clock(CLOCK_REALTIME_COARSE)
#else
#define shim_elapsed_time() shim_clock(CLOCK_MONOTONIC)
#define shim_rough_time() 0
#endif

#if defined(__APPLE__) && !defined(F_OFD_SETLK) /* which older SDKs keep private */
#define F_OFD_SETLK 90
#define F_OFD_GETLK 92
#endif
/* The type of lock that the call leaves in its argument, or -1. */
static inline int shim_byte_call(intptr_t file, uint64_t byte, int command, short type) {
    struct flock range;
    memset(&range, 0, sizeof range);
    range.l_type = type;
    range.l_start = (off_t)byte;
    range.l_len = 1;
    return fcntl((int)file, command, &range) ? -1 : range.l_type;
}
static inline int shim_lock_byte(intptr_t file, uint64_t byte, int alone) {
    if (shim_byte_call(file, byte, F_OFD_SETLK, alone ? F_WRLCK : F_RDLCK) != -1) return 1;
    return errno == EAGAIN || errno == EACCES || errno == EINTR ? 0 : -1;
}
#define shim_unlock_byte(file, byte) ((void)shim_byte_call((file), (byte), F_OFD_SETLK, F_UNLCK))
#define shim_byte_is_free(file, byte) (shim_byte_call((file), (byte), F_OFD_GETLK, F_WRLCK) == F_UNLCK)

static inline int shim_reopen(intptr_t file, const char *path) {
    struct stat old, new;
    int error = ESTALE, fresh = open(path, O_RDWR | O_CLOEXEC);
    if (fresh < 0) return errno;
    if (!fstat((int)file, &old) && !fstat(fresh, &new) && old.st_dev == new.st_dev &&
        old.st_ino == new.st_ino && dup2(fresh, (int)file) >= 0) {
        fcntl((int)file, F_SETFD, FD_CLOEXEC);
        error = 0;
    }
    close(fresh);
    return error;
}
static inline int64_t shim_write(intptr_t file, const void *data, size_t size) {
    ssize_t written = write((int)file, data, size);
    return written >= 0 ? written : errno == EINTR ? 0 : -errno;
}

#endif
#endif
