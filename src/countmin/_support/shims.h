/* What Cython cannot say and compilers spell differently. */
#ifndef COUNTMIN_SHIMS_H
#define COUNTMIN_SHIMS_H

#include <Python.h>
#include <stdint.h>

#if PY_BIG_ENDIAN || SIZEOF_VOID_P != 8
#error "countmin needs a 64-bit little-endian processor"
#endif

#ifdef Py_GIL_DISABLED
#define SHIM_FREE_THREADED 1
#else
#define SHIM_FREE_THREADED 0
#endif

#if defined(__x86_64__) || defined(_M_X64)
#define SHIM_X86 1
#else
#define SHIM_X86 0
#endif

/* An int's 30-bit digits, lowest first, and how many there are, negated if it is negative. */
#if PyLong_SHIFT != 30
#error "countmin needs a Python whose ints have 30-bit digits"
#elif PY_VERSION_HEX >= 0x030C0000
#define shim_digits(number) (((PyLongObject *)(number))->long_value.ob_digit)
#define shim_digit_count(number)                                       \
    ((Py_ssize_t)(((PyLongObject *)(number))->long_value.lv_tag >> 3) * \
     (1 - (Py_ssize_t)(((PyLongObject *)(number))->long_value.lv_tag & 3)))
#else
#define shim_digits(number) (((PyLongObject *)(number))->ob_digit)
#define shim_digit_count(number) Py_SIZE(number)
#endif

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <windows.h>
#endif

/* COUNTMIN_MSVC_SHIMS lets MinGW compile and run the branch that MSVC takes. */
#if defined(_MSC_VER) || defined(COUNTMIN_MSVC_SHIMS)

#include <intrin.h>
#define shim_likely(condition) (condition)
#define shim_prefetch(address) PreFetchCacheLine(PF_TEMPORAL_LEVEL_1, (const char *)(address))
#define shim_prefetch_far(address) PreFetchCacheLine(PF_TEMPORAL_LEVEL_2, (const char *)(address))
#define shim_pause() YieldProcessor()
static inline size_t shim_bit_length(uint64_t word) {
    unsigned long highest;
    return _BitScanReverse64(&highest, word) ? highest + 1 : 0;
}
#define shim_in_order() _ReadWriteBarrier()
#define shim_load(word) (*(volatile uint64_t *)(word))
#define shim_store(word, value) ((void)(*(volatile uint64_t *)(word) = (value)))
#define shim_replace(word, old, new) \
    (_InterlockedCompareExchange64((volatile __int64 *)(word), (new), (old)) == (__int64)(old))
#define shim_drop(word) ((void)_InterlockedExchange64((volatile __int64 *)(word), 0))
#define shim_add(word, step) \
    ((uint64_t)_InterlockedExchangeAdd64((volatile __int64 *)(word), (step)) + (step))
#if SHIM_X86
#define shim_cpuid(leaf, registers) __cpuidex((int *)(registers), (leaf), 0)
#define shim_saved_registers() _xgetbv(0)
#endif

#else

#define shim_likely(condition) __builtin_expect(!!(condition), 1)
#define shim_prefetch(address) __builtin_prefetch(address)
#define shim_prefetch_far(address) __builtin_prefetch((address), 0, 2)
static inline size_t shim_bit_length(uint64_t word) {
    return 64 - __builtin_clzll(word | 1) - (word == 0);
}
#define shim_in_order() __atomic_signal_fence(__ATOMIC_SEQ_CST)
#define shim_load(word) __atomic_load_n((word), __ATOMIC_RELAXED)
#define shim_store(word, value) __atomic_store_n((word), (value), __ATOMIC_RELAXED)
#define shim_replace(word, old, new) __sync_bool_compare_and_swap((word), (old), (new))
#define shim_drop(word) __atomic_store_n((word), 0, __ATOMIC_RELEASE)
#define shim_add(word, step) __atomic_add_fetch((word), (step), __ATOMIC_RELAXED)
#if SHIM_X86
#define shim_pause() __builtin_ia32_pause()
static inline void shim_cpuid(int leaf, uint32_t *registers) {
    __asm__("cpuid"
            : "=a"(registers[0]), "=b"(registers[1]), "=c"(registers[2]), "=d"(registers[3])
            : "a"(leaf), "c"(0));
}
static inline uint64_t shim_saved_registers(void) {
    uint32_t low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}
#elif defined(__aarch64__)
#define shim_pause() __asm__ volatile("isb")
#else
#define shim_pause() ((void)0)
#endif

#endif

/* How many bits are set in a word that has at most 15, all among its top 16. */
#if defined(__GNUC__) && (defined(__POPCNT__) || defined(__aarch64__))
#define shim_top_bit_count(word) ((size_t)__builtin_popcountll(word))
#elif defined(_MSC_VER) && defined(__AVX2__)
#define shim_top_bit_count(word) ((size_t)__popcnt64(word))
#else
static inline size_t shim_top_bit_count(uint64_t word) {
    unsigned bits = (unsigned)(word >> 48);
    bits -= bits >> 1 & 0x5555;
    bits = (bits & 0x3333) + (bits >> 2 & 0x3333);
    return bits * 0x1111 >> 12 & 15;
}
#endif

#if !SHIM_X86
#define shim_cpuid(leaf, registers) memset((registers), 0, 16)
#define shim_saved_registers() 0
#endif

#endif
