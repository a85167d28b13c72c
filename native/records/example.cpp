#include "records/example.h"

#include "records/varints.h"

namespace feedline {
namespace {

void add_floats(Bytes packed, std::vector<float>& floats) {
  if (packed.size % 4 != 0) throw Malformed();
  if (packed.size == 0) return;
  const size_t before = floats.size();
  floats.resize(before + packed.size / 4);
  std::memcpy(&floats[before], packed.data, packed.size);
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
      if (kind == Kind::kInt64) add_varints(content, values.integers);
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
