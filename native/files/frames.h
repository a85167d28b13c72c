#pragma once

#include <cstdint>
#include <vector>

#include "bytes.h"

namespace feedline {

// The sizes of the whole frames at the start of a piece of a file, up to the first that fails a checksum.
// Only a thorough walk checks payloads.
std::vector<uint32_t> sound_frames(Bytes bytes, bool thorough);

}  // namespace feedline
