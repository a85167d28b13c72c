#include "files/frames.h"

#include <algorithm>

#include "records/framing.h"
#include "records/wire.h"

namespace feedline {

std::vector<uint32_t> sound_frames(Bytes bytes, bool thorough) {
  std::vector<uint32_t> sizes;
  for (size_t start = 0; bytes.size - start >= kFramingBytes; start += sizes.back()) {
    const uint8_t* frame = bytes.data + start;
    const uint64_t length = load<uint64_t>(frame), left = std::min<size_t>(bytes.size - start, UINT32_MAX);
    if (!is_header(frame) || length > left - kFramingBytes) break;
    if (thorough && frame_fault({frame, size_t(length) + kFramingBytes}) != nullptr) break;
    sizes.push_back(length + kFramingBytes);
  }
  return sizes;
}

}  // namespace feedline
