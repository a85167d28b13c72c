#include "records/example.h"

#include <algorithm>

#include "cpu.h"

namespace feedline {
namespace {

void add_floats(Bytes packed, std::vector<float>& floats) {
  if (packed.size % 4 != 0) throw Malformed();
  if (packed.size == 0) return;
  const size_t before = floats.size();
  floats.resize(before + packed.size / 4);
  std::memcpy(&floats[before], packed.data, packed.size);
}

constexpr size_t kBlockBytes = 64;

// Bit i is set if byte i of the block is the last of a varint.
uint64_t last_bytes_of(const uint8_t* block) {
  uint64_t bits = 0;
  for (size_t i = 0; i < kBlockBytes; i += 8) {
    // The product gathers the eight flags in its top byte.
    bits |= ((~load<uint64_t>(block + i) & 0x8080808080808080) * 0x0002040810204081 >> 56) << i;
  }
  return bits;
}

// Adds the varints that end in the first `size` bytes, and gives how many bytes they took. Three more bytes
// than a block can be read. With the ends found beforehand, no value waits for the length of the one before
// it.
size_t add_block(const uint8_t* block, size_t size, std::vector<int64_t>& integers) {
  static constexpr uint32_t kOwnBits[] = {0x7F, 0x7F7F, 0x7F7F7F, 0x7F7F7F7F};
  int64_t values[kBlockBytes];
  size_t count = 0, start = 0;
  for (uint64_t lasts = last_bytes_of(block) & ~uint64_t{0} >> (kBlockBytes - size); lasts;
       lasts &= lasts - 1) {
    const size_t last = __builtin_ctzll(lasts);
    // Token ids take one to three bytes in no pattern, so those lengths share a path without branches.
    if (last - start < 4) {
      const uint32_t own = load<uint32_t>(block + start) & kOwnBits[last - start];
      const uint32_t pairs = own - (own >> 1 & 0x3F803F80);
      values[count++] = (pairs & 0x3FFF) | pairs >> 16 << 14;
    } else {
      values[count++] = WireReader({block + start, last + 1 - start}).varint();
    }
    start = last + 1;
  }
  if (count == 0) throw Malformed();
  integers.insert(integers.end(), values, values + count);
  return start;
}

void add_integers(Bytes packed, std::vector<int64_t>& integers) {
  if (packed.size <= 8) {
    for (WireReader reader(packed); reader.more();) integers.push_back(reader.varint());
    return;
  }
  vectorised([&] {
    size_t done = 0;
    while (packed.size - done >= kBlockBytes + 3)
      done += add_block(packed.data + done, kBlockBytes, integers);
    while (done < packed.size) {
      uint8_t block[kBlockBytes + 3] = {};
      const size_t size = std::min(packed.size - done, kBlockBytes);
      std::memcpy(block, packed.data + done, size);
      done += add_block(block, size, integers);
    }
  });
}

size_t count_of(const Values& values, Kind kind) {
  if (kind == Kind::kBytes) return values.strings.size();
  return kind == Kind::kFloat ? values.floats.size() : values.integers.size();
}

void add_list(Bytes list, Kind kind, Values& values) {
  for (WireReader reader(list); reader.more();) {
    const uint64_t found = reader.varint();
    if (found == tag(1)) {
      const Bytes content = reader.delimited();
      if (kind == Kind::kBytes) values.strings.push_back(content);
      if (kind == Kind::kFloat) add_floats(content, values.floats);
      if (kind == Kind::kInt64) add_integers(content, values.integers);
    } else if (found == tag(1, kFixed32) && kind == Kind::kFloat) {
      add_floats(reader.take(4), values.floats);
    } else if (found == tag(1, kVarint) && kind == Kind::kInt64) {
      values.integers.push_back(reader.varint());
    } else {
      reader.skip(found);
    }
  }
}

void take_back(Added added, Values& values) {
  const size_t kept = count_of(values, added.kind) - added.count;
  if (added.kind == Kind::kBytes) values.strings.resize(kept);
  if (added.kind == Kind::kFloat) values.floats.resize(kept);
  if (added.kind == Kind::kInt64) values.integers.resize(kept);
}

}  // namespace

void add_feature(Bytes feature, Values& values, Added& added) {
  for (WireReader reader(feature); reader.more();) {
    const uint64_t found = reader.varint();
    if (found != tag(1) && found != tag(2) && found != tag(3)) {
      reader.skip(found);
      continue;
    }
    const Kind kind = Kind(found >> 3);
    if (kind != added.kind) {
      // The kinds are a oneof: a later one replaces an earlier one.
      if (added.count > 0) take_back(added, values);
      added = {kind, 0};
    }
    const size_t before = count_of(values, kind);
    add_list(reader.delimited(), kind, values);
    added.count += count_of(values, kind) - before;
  }
}

}  // namespace feedline
