#pragma once

#include <cstdint>

#include "bytes.h"

namespace feedline {

// The Castagnoli CRC: "123456789" gives 0xE3069283. `before` is the CRC of the bytes that precede these.
uint32_t crc32c(Bytes bytes, uint32_t before = 0);

}  // namespace feedline
