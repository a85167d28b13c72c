#pragma once

// What it takes to try our scan decoder inside a libjpeg whose internals may be anything.

#ifdef FEEDLINE_LIBJPEG

#include <cstdint>
#include <cstdio>
#include <utility>
#include <vector>

// clang-format off
#include <jpeglib.h>
// clang-format on

namespace feedline {

constexpr int kTrialSide = 96;

// A baseline JPEG of noise, kTrialSide pixels a side. `sampling` is its luma's factors, as in 0x22.
std::vector<uint8_t> trial_jpeg(uint8_t sampling);

// The memory that libjpeg takes for one decode, as its public allocator hands it out. With it, a pointer of
// the library's can be checked before it is followed. A thread watches one decode at a time.
class Allocations {
 public:
  void watch(jpeg_memory_mgr& manager);
  bool hold(const void* start, size_t size) const;

 private:
  template <auto kAllocator>
  static void* noted(j_common_ptr info, int pool, size_t size);

  jpeg_memory_mgr manager_{};  // as it was before it was watched
  std::vector<std::pair<uintptr_t, size_t>> blocks_;
};

// Whether both addresses lie in the code or the constants of one loaded file.
bool in_one_library(const void* one, const void* other);

}  // namespace feedline

#endif
