#pragma once

// A TFRecord frame: uint64 length, its masked CRC, the payload, its masked CRC.

#include <string>
#include <vector>

#include "bytes.h"
#include "files/file.h"

namespace feedline {

constexpr size_t kHeaderBytes = 12;
constexpr size_t kFramingBytes = 16;

// A CRC as a frame stores it.
inline uint32_t masked(uint32_t crc) { return ((crc >> 15) | (crc << 17)) + 0xA282EAD8u; }

// `header` points at kHeaderBytes.
bool is_header(const uint8_t* header);

// Why `frame` is not exactly one sound record, or nullptr if it is.
const char* frame_fault(Bytes frame);

inline Bytes payload_of(Bytes frame) { return {frame.data + kHeaderBytes, frame.size - kFramingBytes}; }

// Writes the framing around a payload that already lies at `frame + kHeaderBytes`.
void seal_frame(uint8_t* frame, size_t payload_size);

struct Damage {
  int64_t record;
  std::string cause;
};

// The sizes of a file's frames. A damaged stretch counts as one frame, so that offsets stay sums of sizes.
struct Scan {
  std::vector<uint32_t> sizes;
  std::vector<Damage> damage;
};

// A quick scan checks headers only and ends at the first damage. A thorough one also checks payloads, and
// finds the next sound record after damage.
Scan scan_frames(const File& file, bool thorough);

}  // namespace feedline
