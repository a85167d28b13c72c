#pragma once

#include <cstdint>
#include <vector>

#include "bytes.h"

namespace feedline {

// Adds the values of a packed list. Throws Malformed unless the bytes are nothing but whole varints.
void add_varints(Bytes packed, std::vector<int64_t>& integers);

}  // namespace feedline
