#include "records/varints.h"

#include <algorithm>
#include <array>

#include "cpu.h"
#include "records/wire.h"

#ifdef FEEDLINE_X86
#include <immintrin.h>
#endif

namespace feedline {
namespace {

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

#ifdef FEEDLINE_X86

constexpr size_t kPieceBytes = 512;

// For each byte of flags, the numbers of the bits that are set, a byte each.
constexpr auto kSetBits = [] {
  std::array<uint64_t, 256> table{};
  for (int flags = 0; flags < 256; ++flags) {
    for (int bit = 7; bit >= 0; --bit) {
      if (flags >> bit & 1) table[flags] = table[flags] << 8 | bit;
    }
  }
  return table;
}();

// As add_block, for up to kPieceBytes. It adds nothing, and gives 0, if a varint is longer than four bytes.
[[gnu::target("avx2,popcnt")]] size_t add_piece(const uint8_t* piece, size_t size,
                                                std::vector<int64_t>& integers) {
  while (size > 0 && piece[size - 1] >= 0x80) --size;
  // The zeros around the piece are varints of their own.
  uint8_t padded[8 + kPieceBytes + 8];
  store<uint64_t>(padded, 0);
  std::memcpy(padded + 8, piece, size);
  store<uint64_t>(padded + 8 + size, 0);

  const __m256i windows = _mm256_setr_epi8(5, 6, 7, 8, 6, 7, 8, 9, 7, 8, 9, 10, 8, 9, 10, 11,  //
                                           9, 10, 11, 12, 10, 11, 12, 13, 11, 12, 13, 14, 12, 13, 14, 15);
  int64_t values[kPieceBytes + 8];
  size_t count = 0, done = 0;
  __m256i too_long = _mm256_setzero_si256();
  for (; done < size; done += 8) {
    // Lane i holds the four bytes that end with byte i, and works out the varint that would end there.
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(padded + done));
    const __m256i words = _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(bytes), windows);
    const __m256i lasts = _mm256_andnot_si256(words, _mm256_set1_epi8(-0x80));
    too_long = _mm256_or_si256(too_long, _mm256_cmpeq_epi32(lasts, _mm256_setzero_si256()));
    // Each comparison gives -1 for one more byte that belongs to an earlier varint.
    const __m256i earlier = _mm256_and_si256(lasts, _mm256_set1_epi32(0xFFFFFF));
    __m256i foreign = _mm256_cmpgt_epi32(earlier, _mm256_setzero_si256());
    foreign = _mm256_add_epi32(foreign, _mm256_cmpgt_epi32(earlier, _mm256_set1_epi32(0xFF)));
    foreign = _mm256_add_epi32(foreign, _mm256_cmpgt_epi32(earlier, _mm256_set1_epi32(0xFFFF)));
    const __m256i own = _mm256_srlv_epi32(_mm256_and_si256(words, _mm256_set1_epi8(0x7F)),
                                          _mm256_slli_epi32(_mm256_abs_epi32(foreign), 3));
    // Seven bits a byte become fourteen a pair, and then twenty-eight a lane.
    const __m256i pairs = _mm256_maddubs_epi16(_mm256_set1_epi16(int16_t(0x8001)), own);
    const __m256i decoded = _mm256_madd_epi16(pairs, _mm256_set1_epi32(0x40000001));

    const unsigned ends = _mm256_movemask_ps(_mm256_castsi256_ps(lasts));
    const __m256i kept =
        _mm256_permutevar8x32_epi32(decoded, _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(kSetBits[ends])));
    auto* out = reinterpret_cast<__m256i*>(values + count);
    _mm256_storeu_si256(out, _mm256_cvtepu32_epi64(_mm256_castsi256_si128(kept)));
    _mm256_storeu_si256(out + 1, _mm256_cvtepu32_epi64(_mm256_extracti128_si256(kept, 1)));
    count += __builtin_popcount(ends);
  }
  if (!_mm256_testz_si256(too_long, too_long)) return 0;
  integers.insert(integers.end(), values, values + count - (done - size));
  return size;
}

#endif

}  // namespace

void add_varints(Bytes packed, std::vector<int64_t>& integers) {
  if (packed.size <= 8) {
    for (WireReader reader(packed); reader.more();) integers.push_back(reader.varint());
    return;
  }
  size_t done = 0;
#ifdef FEEDLINE_X86
  for (size_t taken = use_avx2(); taken > 0 && done < packed.size; done += taken) {
    taken = add_piece(packed.data + done, std::min(packed.size - done, kPieceBytes), integers);
  }
#endif
  while (packed.size - done >= kBlockBytes + 3) done += add_block(packed.data + done, kBlockBytes, integers);
  while (done < packed.size) {
    uint8_t block[kBlockBytes + 3] = {};
    const size_t size = std::min(packed.size - done, kBlockBytes);
    std::memcpy(block, packed.data + done, size);
    done += add_block(block, size, integers);
  }
}

}  // namespace feedline
