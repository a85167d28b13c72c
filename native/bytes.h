#pragma once

#include <cstddef>
#include <cstdint>

namespace feedline {

// Bytes that somebody else owns.
struct Bytes {
  const uint8_t* data = nullptr;
  size_t size = 0;
};

}  // namespace feedline
