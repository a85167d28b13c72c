#include "xml/tokens.h"

#include <algorithm>
#include <array>

namespace feedline::xml {
namespace {

constexpr uint8_t kSpace = 1, kLetter = 2, kInName = 4, kInText = 8;
constexpr size_t kMostAttributes = 16;

constexpr std::array<uint8_t, 256> kKinds = [] {
  std::array<uint8_t, 256> kinds{};
  for (int c = 0; c < 128; ++c) {
    const bool space = c == ' ' || c == '\t' || c == '\n' || c == '\r';
    const bool letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
    const bool in_name = letter || (c >= '0' && c <= '9') || c == '-' || c == '.';
    // Without ">" there is no "]]>", which text must not hold.
    const bool in_text = (space || c > ' ') && c != '<' && c != '>' && c != '&';
    kinds[c] = space * kSpace | letter * kLetter | in_name * kInName | in_text * kInText;
  }
  return kinds;
}();

bool is(char c, uint8_t kind) { return kKinds[uint8_t(c)] & kind; }

bool is_encoding_name(std::string_view name) {
  return !name.empty() && name[0] != '_' && is(name[0], kLetter) &&
         std::all_of(name.begin(), name.end(), [](char c) { return is(c, kInName); });
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  while (!text.empty() && is(text.front(), kSpace)) text.remove_prefix(1);
  while (!text.empty() && is(text.back(), kSpace)) text.remove_suffix(1);
  return text;
}

Tokens::Tokens(Bytes document)
    : at_(reinterpret_cast<const char*>(document.data)), end_(at_ + document.size) {
  is_ascii_ = !skip("\xEF\xBB\xBF");
  skip_space();
  is_sound_ = !skip("<?xml") || skip_declaration();
}

Token Tokens::next() {
  if (closes_itself_) {
    closes_itself_ = false;
    text_ = {};
    return Token::kClose;
  }
  const char* start = at_;
  if (!is_sound_ || !skip_text('<')) return Token::kUnusual;
  text_ = {start, size_t(at_ - start)};
  if (!skip("<")) return Token::kEnd;
  const bool closes = skip("/");
  name_ = read_name();
  if (name_.empty()) return Token::kUnusual;
  if (skip(">")) return closes ? Token::kClose : Token::kOpen;
  if (closes) return skip_space() && skip(">") ? Token::kClose : Token::kUnusual;
  if (!skip_attributes()) return Token::kUnusual;
  closes_itself_ = skip("/");
  return skip(">") ? Token::kOpen : Token::kUnusual;
}

inline bool Tokens::skip(std::string_view expected) {
  if (size_t(end_ - at_) < expected.size() || std::string_view(at_, expected.size()) != expected)
    return false;
  at_ += expected.size();
  return true;
}

bool Tokens::skip_space() {
  const char* start = at_;
  while (at_ < end_ && is(*at_, kSpace)) ++at_;
  return at_ > start;
}

// Up to `stop`, or to the end.
inline bool Tokens::skip_text(char stop) {
  while (true) {
    const char* at = at_;
    while (at < end_ && is(*at, kInText) && *at != stop) ++at;
    at_ = at;
    if (at == end_ || *at == stop) return true;
    if (!skip_wide_character()) return false;
  }
}

bool Tokens::skip_wide_character() {
  const uint8_t first = *at_;
  const int size = first < 0xC0 ? 0 : first < 0xE0 ? 2 : first < 0xF0 ? 3 : first < 0xF8 ? 4 : 0;
  if (size == 0 || end_ - at_ < size) return false;
  uint32_t code = first & (0x7F >> size);
  for (int i = 1; i < size; ++i) {
    if ((at_[i] & 0xC0) != 0x80) return false;
    code = code << 6 | (at_[i] & 0x3F);
  }
  at_ += size;
  is_ascii_ = false;
  // Each size has its own range, and XML leaves out the surrogates, U+FFFE and U+FFFF.
  if (size == 2) return code >= 0x80;
  if (size == 3) return (code >= 0x800 && code < 0xD800) || (code >= 0xE000 && code < 0xFFFE);
  return code >= 0x10000 && code <= 0x10FFFF;
}

inline std::string_view Tokens::read_name() {
  const char* start = at_;
  if (start == end_ || !is(*start, kLetter)) return {};
  const char* at = start + 1;
  while (at < end_ && is(*at, kInName)) ++at;
  at_ = at;
  return {start, size_t(at - start)};
}

bool Tokens::read_attribute(std::string_view& name, std::string_view& value) {
  name = read_name();
  skip_space();
  if (name.empty() || !skip("=")) return false;
  skip_space();
  if (!skip("\"") && !skip("'")) return false;
  const char* start = at_;
  if (!skip_text(start[-1]) || at_ == end_) return false;
  value = {start, size_t(at_++ - start)};
  return true;
}

bool Tokens::skip_attributes() {
  std::array<std::string_view, kMostAttributes> names;
  std::string_view value;
  for (auto name = names.begin(); skip_space() && at_ < end_ && is(*at_, kLetter); ++name) {
    if (name == names.end() || !read_attribute(*name, value)) return false;
    if (*name == "xmlns" || std::find(names.begin(), name, *name) != name) return false;
  }
  return true;
}

bool Tokens::skip_declaration() {
  std::string_view name, value;
  if (!skip_space() || !read_attribute(name, value) || name != "version" || value != "1.0") return false;
  for (int last = 0; skip_space() && at_ < end_ && *at_ != '?';) {
    if (!read_attribute(name, value)) return false;
    const int place = name == "encoding" && is_encoding_name(value)               ? 1
                      : name == "standalone" && (value == "yes" || value == "no") ? 2
                                                                                  : 0;
    if (place <= last) return false;
    last = place;
  }
  return skip("?>");
}

}  // namespace feedline::xml
