#include "pixels/trial.h"

#ifdef FEEDLINE_LIBJPEG

#include <dlfcn.h>

#include <algorithm>
#include <random>

namespace feedline {
namespace {

using Memory = std::vector<uint8_t>;

thread_local Allocations* watching = nullptr;

void add_segment(Memory& jpeg, uint8_t marker, const Memory& content) {
  for (const uint8_t byte : {uint8_t{0xFF}, marker, uint8_t{0}, uint8_t(content.size() + 2)})
    jpeg.push_back(byte);
  jpeg.insert(jpeg.end(), content.begin(), content.end());
}

}  // namespace

std::vector<uint8_t> trial_jpeg(uint8_t sampling) {
  constexpr uint8_t kQuantisation = 0xDB, kFrame = 0xC0, kHuffman = 0xC4, kScan = 0xDA, kEndOfBlock = 0x80;
  Memory jpeg{0xFF, 0xD8}, steps(1 + DCTSIZE2, 1);
  steps[0] = 0;
  add_segment(jpeg, kQuantisation, steps);
  add_segment(jpeg, kFrame, {8, 0, kTrialSide, 0, kTrialSide, 3, 1, sampling, 0, 2, 0x11, 0, 3, 0x11, 0});
  // With these tables a symbol is one byte. Below 0x80 it is a value of seven bits, which among the AC
  // coefficients follows two zeros.
  add_segment(jpeg, kHuffman, {0x00, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x07});
  add_segment(jpeg, kHuffman, {0x10, 1, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0x27, 0x00});
  add_segment(jpeg, kScan, {3, 1, 0, 2, 0, 3, 0, 0, DCTSIZE2 - 1, 0});

  const int luma_blocks = (sampling >> 4) * (sampling & 15);
  const int units = kTrialSide * kTrialSide / (DCTSIZE2 * luma_blocks);
  std::minstd_rand noise;
  for (int block = 0; block < units * (luma_blocks + 2); ++block) {
    for (int values = 1 + noise() % 8; values > 0; --values) jpeg.push_back(noise() % kEndOfBlock);
    jpeg.push_back(kEndOfBlock);
  }
  jpeg.push_back(0xFF);
  jpeg.push_back(JPEG_EOI);
  return jpeg;
}

template <auto kAllocator>
void* Allocations::noted(j_common_ptr info, int pool, size_t size) {
  void* const start = (watching->manager_.*kAllocator)(info, pool, size);
  watching->blocks_.emplace_back(uintptr_t(start), size);
  return start;
}

void Allocations::watch(jpeg_memory_mgr& manager) {
  watching = this;
  manager_ = manager;
  manager.alloc_small = &noted<&jpeg_memory_mgr::alloc_small>;
  manager.alloc_large = &noted<&jpeg_memory_mgr::alloc_large>;
}

bool Allocations::hold(const void* start, size_t size) const {
  return std::any_of(blocks_.begin(), blocks_.end(), [&](const auto& block) {
    return size <= block.second && uintptr_t(start) - block.first <= block.second - size;
  });
}

bool in_one_library(const void* one, const void* other) {
  Dl_info first, second;
  return dladdr(one, &first) != 0 && dladdr(other, &second) != 0 && first.dli_fbase == second.dli_fbase;
}

}  // namespace feedline

#endif
