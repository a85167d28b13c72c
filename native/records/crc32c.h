#pragma once

#include <cstdint>

#include "bytes.h"

namespace feedline {

// The Castagnoli CRC: "123456789" gives 0xE3069283.
uint32_t crc32c(Bytes bytes);

}  // namespace feedline
