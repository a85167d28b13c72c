#pragma once

// Walking a tf.train.Example or SequenceExample in any legal encoding.

#include <vector>

#include "records/wire.h"

namespace feedline {

// The numbers are those of the fields in a Feature message.
enum class Kind { kNone = 0, kBytes = 1, kFloat = 2, kInt64 = 3 };

// Calls `visit(key, is_sequence, entry)` for each entry of the features and of the feature lists.
template <typename Visit>
void for_each_entry(Bytes example, Visit&& visit) {
  for (WireReader reader(example); reader.more();) {
    const uint64_t found = reader.varint();
    if (found != tag(1) && found != tag(2)) {
      reader.skip(found);
      continue;
    }
    for_each_field(reader.delimited(), 1, [&](Bytes entry) {
      Bytes key;
      for_each_field(entry, 1, [&](Bytes name) { key = name; });
      visit(as_text(key), found == tag(2), entry);
    });
  }
}

// Calls `visit(feature)` for each step of an entry of the feature lists.
template <typename Visit>
void for_each_step(Bytes entry, Visit&& visit) {
  for_each_field(entry, 2, [&](Bytes list) { for_each_field(list, 1, visit); });
}

// The values of many features, each kind end to end.
struct Values {
  std::vector<Bytes> strings;
  std::vector<float> floats;
  std::vector<int64_t> integers;
};

// What one feature added to a Values.
struct Added {
  Kind kind = Kind::kNone;
  int64_t count = 0;
};

// Adds a Feature message's values. One that comes in parts is merged by passing the same `added` again.
void add_feature(Bytes feature, Values& values, Added& added);

// Adds the values of an entry of the features.
inline Added add_entry(Bytes entry, Values& values) {
  Added added;
  for_each_field(entry, 2, [&](Bytes feature) { add_feature(feature, values, added); });
  return added;
}

}  // namespace feedline
