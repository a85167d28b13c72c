#include "records/framing.h"

#include <algorithm>

#include "fault.h"
#include "records/crc32c.h"
#include "records/wire.h"

namespace feedline {
namespace {

constexpr const char* kCutShort = "the file ends in the middle of this record";
constexpr const char* kBadHeader = "the record's length fails its checksum";
constexpr const char* kBadPayload = "the record's content fails its checksum";

uint32_t masked_crc(Bytes bytes) { return masked(crc32c(bytes)); }

bool payload_is_sound(Bytes frame) {
  return masked_crc(payload_of(frame)) == load<uint32_t>(frame.data + frame.size - 4);
}

class Scanner {
 public:
  Scanner(const File& file, bool thorough) : file_(file), thorough_(thorough) {}

  Scan run() {
    Scan scan;
    for (int64_t offset = 0; offset < file_.size();) {
      int64_t size = 0;
      if (const char* cause = fault_at(offset, size)) {
        scan.damage.push_back({int64_t(scan.sizes.size()), cause});
        size = std::min<int64_t>((thorough_ ? end_of_damage(offset) : file_.size()) - offset, UINT32_MAX);
      }
      scan.sizes.push_back(size);
      if (!thorough_ && !scan.damage.empty()) break;
      // Of large records, a quick scan reads only the headers.
      read_ahead_ = thorough_ || size < 8192 ? kWindowBytes : 0;
      offset += size;
    }
    return scan;
  }

 private:
  static constexpr int64_t kWindowBytes = 256 << 10;

  // The range lies within the file.
  Bytes view(int64_t offset, int64_t size) {
    if (offset < start_ || offset + size > start_ + filled_) {
      const int64_t wanted = std::max(size, read_ahead_);
      if (window_.size() < size_t(wanted)) window_.resize(wanted);
      start_ = offset;
      filled_ = file_.read(offset, wanted, window_.data(), 0);
      if (filled_ < size) throw Fault("it was cut short while being read");
    }
    return {window_.data() + (offset - start_), size_t(size)};
  }

  // The frame's size by its own account, or 0 if that does not fit in the file.
  int64_t stated_size(int64_t offset) {
    const uint64_t left = std::min<uint64_t>(file_.size() - offset, UINT32_MAX);
    if (left < kFramingBytes) return 0;
    const uint64_t length = load<uint64_t>(view(offset, kHeaderBytes).data);
    return length <= left - kFramingBytes ? length + kFramingBytes : 0;
  }

  bool header_at(int64_t offset) {
    return file_.size() - offset >= int64_t(kHeaderBytes) && is_header(view(offset, kHeaderBytes).data);
  }

  const char* fault_at(int64_t offset, int64_t& size) {
    if (file_.size() - offset < int64_t(kHeaderBytes)) return kCutShort;
    if (!header_at(offset)) return kBadHeader;
    size = stated_size(offset);
    if (size == 0) return kCutShort;
    return thorough_ && !sound_payload_at(offset, size) ? kBadPayload : nullptr;
  }

  // A window at a time, so that a huge record takes no more memory than a small one.
  bool sound_payload_at(int64_t offset, int64_t size) {
    const int64_t end = offset + size - 4;
    uint32_t crc = 0;
    for (int64_t next = offset + kHeaderBytes; next < end; next += kWindowBytes) {
      crc = crc32c(view(next, std::min(kWindowBytes, end - next)), crc);
    }
    return masked(crc) == load<uint32_t>(view(end, 4).data);
  }

  int64_t end_of_damage(int64_t offset) {
    // Trust the stated length where it leads to a header, since a payload may itself hold records.
    const int64_t stated_end = offset + stated_size(offset);
    if (stated_end > offset && (header_at(stated_end) || (stated_end == file_.size() && header_at(offset)))) {
      return stated_end;
    }
    int64_t next = offset + 1;
    while (next < file_.size() && !(stated_size(next) > 0 && header_at(next))) ++next;
    return next;
  }

  const File& file_;
  const bool thorough_;
  std::vector<uint8_t> window_;
  int64_t start_ = 0, filled_ = 0, read_ahead_ = kWindowBytes;
};

}  // namespace

bool is_header(const uint8_t* header) { return masked_crc({header, 8}) == load<uint32_t>(header + 8); }

const char* frame_fault(Bytes frame) {
  if (frame.size < kFramingBytes) return kCutShort;
  if (!is_header(frame.data)) return kBadHeader;
  if (load<uint64_t>(frame.data) != frame.size - kFramingBytes)
    return "the record's length is not as indexed";
  return payload_is_sound(frame) ? nullptr : kBadPayload;
}

void seal_frame(uint8_t* frame, size_t payload_size) {
  store<uint64_t>(frame, payload_size);
  store(frame + 8, masked_crc({frame, 8}));
  store(frame + kHeaderBytes + payload_size, masked_crc({frame + kHeaderBytes, payload_size}));
}

Scan scan_frames(const File& file, bool thorough) { return Scanner(file, thorough).run(); }

}  // namespace feedline
