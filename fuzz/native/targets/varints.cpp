// A packed list of integers: both kinds of kernel against a reader that takes one byte at a time.

#include "records/varints.h"

#include <optional>

#include "records/wire.h"
#include "target.h"

namespace feedline {
namespace {

template <typename Add>
std::optional<std::vector<int64_t>> unless_malformed(Add add) {
  std::vector<int64_t> integers{7};
  try {
    add(integers);
  } catch (const Malformed&) {
    return std::nullopt;
  }
  return integers;
}

}  // namespace

void fuzz(Input input) {
  const Memory packed = copy_of(input.rest());
  const auto expected = unless_malformed([&](std::vector<int64_t>& integers) {
    for (WireReader reader(bytes_of(packed)); reader.more();) integers.push_back(reader.varint());
  });
  const auto found = [&] {
    return unless_malformed([&](auto& integers) { add_varints(bytes_of(packed), integers); });
  };
  expect(found() == expected, "the vector kernel reads every varint, and nothing else");
  expect(portably(found) == expected, "the portable kernel reads every varint, and nothing else");
}

}  // namespace feedline
