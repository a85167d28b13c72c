#pragma once

#include <cstdint>
#include <string>

namespace feedline {

// Changes when a file is written, replaced or deleted, even by a copy that keeps its size and its time.
struct Stamp {
  int64_t inode, size, modified_ns, changed_ns;
};

// All zeros for a file that cannot be reached.
Stamp stamp_of(const std::string& path);

}  // namespace feedline
