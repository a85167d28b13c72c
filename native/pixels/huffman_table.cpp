#include "pixels/huffman_table.h"

#include <algorithm>

namespace feedline {

void HuffmanTable::build(const uint8_t* counts, const uint8_t* values, bool is_dc) {
  ends_[0] = 0;
  int count = 0;
  for (int length = 1; length <= 16; ++length) {
    first_code_[length] = count;
    ends_[length] = ends_[length - 1] + (uint32_t{counts[length]} << (16 - length));
    for (uint32_t code = ends_[length - 1] >> (16 - length); code < ends_[length] >> (16 - length);
         ++code, ++count) {
      const int run = values[count] >> 4, magnitude_bits = values[count] & 15;
      const int advance = is_dc ? 0 : magnitude_bits == 0 && run != 15 ? kEndOfBlock : run + 1;
      const uint32_t low = (length + magnitude_bits) | advance << 6, positive = -(code << magnitude_bits);
      // A magnitude that starts with 0 stands for the negative of its complement.
      const uint32_t negative = positive - ((1 << magnitude_bits) - 1);
      codes_[count] = {length, magnitude_bits, {Symbol{low | negative << 16}, Symbol{low | positive << 16}}};
    }
  }

  constexpr Symbol kRare{kNoCode << 6};
  Symbol* next = quick_.data();
  for (int i = 0; i < first_code_[kLookupBits]; ++i) {
    for (const Symbol symbol : codes_[i].by_next_bit) {
      next = std::fill_n(next, 1 << (kLookupBits - codes_[i].length - 1),
                         symbol.length() <= kLongestQuick ? symbol : kRare);
    }
  }
  std::fill(next, quick_.data() + quick_.size(), kRare);
}

void HuffmanTable::build_skips() {
  for (int width = 1; width <= kSkipBits; ++width) {
    uint16_t* next = &skips_[1 << width];
    for (int i = 0; i < first_code_[width + 1]; ++i) {
      const Code& code = codes_[i];
      const Symbol first = code.by_next_bit[0];
      const int spare = width - first.length();
      if (spare <= 0 || first.advance() == kEndOfBlock) {
        next = std::fill_n(next, 1 << (width - code.length), uint16_t(first.packed));
        continue;
      }
      // Whatever the magnitude, the spare bits add what they would skip on their own.
      const uint16_t* rest = &skips_[1 << spare];
      for (int magnitude = 0; magnitude < 1 << code.magnitude_bits; ++magnitude) {
        next = std::transform(rest, rest + (1 << spare), next,
                              [&](uint16_t more) { return uint16_t(first.packed + more); });
      }
    }
    std::fill(next, skips_.data() + (2 << width), width == kSkipBits ? kNoCode << 6 : 0);
  }
}

}  // namespace feedline
