#pragma once

#include <atomic>

#if defined(__x86_64__)
#define FEEDLINE_X86 1
#endif

namespace feedline {

// Tests switch this off to compare the portable code with the vector code.
inline std::atomic<bool> vector_code_allowed{true};

#ifdef FEEDLINE_X86
inline bool use_avx2() { return vector_code_allowed && __builtin_cpu_supports("avx2"); }
inline bool use_sse42() { return vector_code_allowed && __builtin_cpu_supports("sse4.2"); }
#else
inline bool use_avx2() { return false; }
inline bool use_sse42() { return false; }
#endif

}  // namespace feedline
