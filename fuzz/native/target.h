#pragma once

// What the targets share. Each defines `fuzz`, and may throw nothing.

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <vector>

#include "bytes.h"
#include "cpu.h"

namespace feedline {

// A vector that is made at its final size has no spare room, so the sanitizer sees the first byte too many.
using Memory = std::vector<uint8_t>;

inline Memory copy_of(Bytes bytes) { return Memory(bytes.data, bytes.data + bytes.size); }
inline Bytes bytes_of(const Memory& memory) { return {memory.data(), memory.size()}; }
inline bool same(Bytes a, Bytes b) { return std::equal(a.data, a.data + a.size, b.data, b.data + b.size); }

inline void expect(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "ERROR: a promise is broken: %s\n", promise);
  std::abort();
}

// Runs `work` with the portable kernels.
template <typename Work>
auto portably(Work work) {
  struct Switch {
    Switch() { vector_code_allowed = false; }
    ~Switch() { vector_code_allowed = true; }
  } off;
  return work();
}

// The fuzzer's bytes, read as choices. Past their end, every choice is the first.
class Input {
 public:
  explicit Input(Bytes bytes) : left_(bytes) {}

  bool more() const { return left_.size > 0; }

  Bytes take(size_t size) {
    const Bytes taken{left_.data, std::min(size, left_.size)};
    left_ = {left_.data + taken.size, left_.size - taken.size};
    return taken;
  }
  Bytes rest() { return take(left_.size); }

  template <typename T>
  T any() {
    T value{};
    if (const Bytes bytes = take(sizeof value); bytes.size > 0) std::memcpy(&value, bytes.data, bytes.size);
    return value;
  }

  // Both ends are included, and they lie less than 65,536 apart.
  int between(int low, int high) {
    return low + (high - low < 256 ? any<uint8_t>() : any<uint16_t>()) % (high - low + 1);
  }
  bool flag() { return between(0, 1); }
  bool rarely() { return between(0, 15) == 15; }

  template <typename T>
  T one_of(std::initializer_list<T> values) {
    return values.begin()[between(0, int(values.size()) - 1)];
  }

 private:
  Bytes left_;
};

void fuzz(Input input);

}  // namespace feedline

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  feedline::fuzz(feedline::Input({data, size}));
  return 0;
}
