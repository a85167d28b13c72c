#pragma once

// The protocol buffer wire format, as far as Examples and tensors use it.

#include <cstring>
#include <exception>
#include <string_view>

#include "bytes.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "records are little-endian");

namespace feedline {

template <typename T>
T load(const uint8_t* data) {
  T value;
  std::memcpy(&value, data, sizeof value);
  return value;
}

template <typename T>
void store(uint8_t* data, T value) {
  std::memcpy(data, &value, sizeof value);
}

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data), bytes.size};
}

enum WireType { kVarint = 0, kFixed64 = 1, kDelimited = 2, kGroupStart = 3, kGroupEnd = 4, kFixed32 = 5 };

constexpr uint64_t tag(int field, WireType type = kDelimited) { return field << 3 | type; }

// The bytes are no message. Whoever knows which record they belong to turns this into a Fault.
struct Malformed : std::exception {};

class WireReader {
 public:
  explicit WireReader(Bytes message) : next_(message.data), end_(message.data + message.size) {}

  bool more() const { return next_ != end_; }

  uint64_t varint() {
    if (next_ != end_ && *next_ < 0x80) return *next_++;
    uint64_t value = 0;
    for (int shift = 0; shift < 70 && next_ != end_; shift += 7) {
      const uint8_t byte = *next_++;
      value |= uint64_t{byte & 0x7Fu} << shift;
      if (byte < 0x80) return value;
    }
    throw Malformed();
  }

  Bytes take(uint64_t size) {
    if (size > uint64_t(end_ - next_)) throw Malformed();
    next_ += size;
    return {next_ - size, size};
  }

  Bytes delimited() { return take(varint()); }

  // Passes over the value of a field whose tag has been read.
  void skip(uint64_t field_tag) {
    for (int64_t open_groups = 0;; field_tag = varint()) {
      const int type = field_tag & 7;
      if (field_tag >> 3 == 0 || type > kFixed32) throw Malformed();
      if (type == kVarint) varint();
      if (type == kFixed64) take(8);
      if (type == kDelimited) delimited();
      if (type == kFixed32) take(4);
      open_groups += (type == kGroupStart) - (type == kGroupEnd);
      if (open_groups < 0) throw Malformed();
      if (open_groups == 0) return;
    }
  }

 private:
  const uint8_t* next_;
  const uint8_t* end_;
};

// Calls `visit(bytes)` for every occurrence of one length-delimited field.
template <typename Visit>
void for_each_field(Bytes message, int field, Visit&& visit) {
  for (WireReader reader(message); reader.more();) {
    const uint64_t found = reader.varint();
    if (found == tag(field)) {
      visit(reader.delimited());
    } else {
      reader.skip(found);
    }
  }
}

inline size_t varint_size(uint64_t value) { return (70 - __builtin_clzll(value | 1)) / 7; }

inline uint8_t* put_varint(uint8_t* out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) *out++ = value | 0x80;
  *out++ = value;
  return out;
}

// The size of a length-delimited field whose number is below 16.
inline size_t delimited_size(size_t content) { return 1 + varint_size(content) + content; }

inline uint8_t* put_delimiter(uint8_t* out, int field, size_t content) {
  *out++ = tag(field);
  return put_varint(out, content);
}

inline uint8_t* put_delimited(uint8_t* out, int field, Bytes content) {
  out = put_delimiter(out, field, content.size);
  if (content.size > 0) std::memcpy(out, content.data, content.size);
  return out + content.size;
}

}  // namespace feedline
