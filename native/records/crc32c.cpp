#include "records/crc32c.h"

#include <array>

#include "cpu.h"
#include "records/wire.h"

#if defined(FEEDLINE_X86)
#include <nmmintrin.h>
#define CRC_TARGET __attribute__((target("sse4.2")))
#elif defined(__ARM_FEATURE_CRC32)
#include <arm_acle.h>
#define CRC_TARGET
#endif

namespace feedline {
namespace {

constexpr uint32_t kPolynomial = 0x82F63B78;
using Table = std::array<uint32_t, 256>;

// kAfterZeros[k][b] is the state that byte b leaves once k zero bytes have followed it.
constexpr auto kAfterZeros = [] {
  std::array<Table, 8> tables{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t state = byte;
    for (int bit = 0; bit < 8; ++bit) state = (state >> 1) ^ (state & 1 ? kPolynomial : 0);
    tables[0][byte] = state;
  }
  for (int k = 1; k < 8; ++k) {
    for (int byte = 0; byte < 256; ++byte) {
      tables[k][byte] = (tables[k - 1][byte] >> 8) ^ tables[0][tables[k - 1][byte] & 0xFF];
    }
  }
  return tables;
}();

uint32_t extend_portable(uint32_t state, const uint8_t* data, size_t size) {
  for (; size >= 8; data += 8, size -= 8) {
    const uint64_t word = load<uint64_t>(data) ^ state;
    state = 0;
    for (int k = 0; k < 8; ++k) state ^= kAfterZeros[7 - k][(word >> (8 * k)) & 0xFF];
  }
  for (; size > 0; --size) state = (state >> 8) ^ kAfterZeros[0][(state ^ *data++) & 0xFF];
  return state;
}

#ifdef CRC_TARGET

#ifdef FEEDLINE_X86
bool use_hardware() { return use_sse42(); }
CRC_TARGET inline uint64_t add_word(uint64_t state, uint64_t word) { return _mm_crc32_u64(state, word); }
CRC_TARGET inline uint32_t add_byte(uint32_t state, uint8_t byte) { return _mm_crc32_u8(state, byte); }
#else
bool use_hardware() { return vector_code_allowed; }
inline uint64_t add_word(uint64_t state, uint64_t word) { return __crc32cd(state, word); }
inline uint32_t add_byte(uint32_t state, uint8_t byte) { return __crc32cb(state, byte); }
#endif

constexpr size_t kLaneBytes = 512;

// The state after a lane of zeros is linear in the state before it, so it is looked up a byte at a time.
const auto kAfterLane = [] {
  std::array<Table, 4> tables{};
  const std::array<uint8_t, kLaneBytes> zeros{};
  for (int k = 0; k < 4; ++k) {
    for (uint32_t byte = 0; byte < 256; ++byte) {
      tables[k][byte] = extend_portable(byte << (8 * k), zeros.data(), kLaneBytes);
    }
  }
  return tables;
}();

uint32_t skip_lane(uint32_t state) {
  return kAfterLane[0][state & 0xFF] ^ kAfterLane[1][(state >> 8) & 0xFF] ^
         kAfterLane[2][(state >> 16) & 0xFF] ^ kAfterLane[3][state >> 24];
}

// The instruction takes three cycles but can start every cycle, so three neighbouring lanes run at once.
CRC_TARGET uint32_t extend_hardware(uint32_t state, const uint8_t* data, size_t size) {
  for (; size >= 3 * kLaneBytes; data += 3 * kLaneBytes, size -= 3 * kLaneBytes) {
    uint64_t first = state, second = 0, third = 0;
    for (size_t i = 0; i < kLaneBytes; i += 8) {
      first = add_word(first, load<uint64_t>(data + i));
      second = add_word(second, load<uint64_t>(data + kLaneBytes + i));
      third = add_word(third, load<uint64_t>(data + 2 * kLaneBytes + i));
      // Short lanes hide from the processor that the reading is sequential.
      __builtin_prefetch(reinterpret_cast<const void*>(uintptr_t(data) + 6 * kLaneBytes + 3 * i));
    }
    state = skip_lane(skip_lane(first) ^ second) ^ third;
  }
  for (; size >= 8; data += 8, size -= 8) state = add_word(state, load<uint64_t>(data));
  for (; size > 0; --size) state = add_byte(state, *data++);
  return state;
}

#endif

}  // namespace

uint32_t crc32c(Bytes bytes, uint32_t before) {
#ifdef CRC_TARGET
  if (use_hardware()) return ~extend_hardware(~before, bytes.data, bytes.size);
#endif
  return ~extend_portable(~before, bytes.data, bytes.size);
}

}  // namespace feedline
