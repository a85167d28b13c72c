#pragma once

#include <string_view>

#include "bytes.h"

namespace feedline::xml {

enum class Token {
  kOpen,  // also for <a/>, whose kClose comes next
  kClose,
  kEnd,      // of the document
  kUnusual,  // a fault, or a part of XML that is left to a full parser
};

// The tags of plain XML in UTF-8: elements, attributes and text. It knows no entity, comment, CDATA, DOCTYPE
// or namespace, and whatever it accepts, a full parser reads alike. The caller checks that tags pair up.
class Tokens {
 public:
  explicit Tokens(Bytes document);

  Token next();
  std::string_view name() const { return name_; }
  // What stands between the last tag and the one before it, or the document's end.
  std::string_view text() const { return text_; }
  bool is_ascii() const { return is_ascii_; }

 private:
  bool skip(std::string_view expected);
  bool skip_space();
  bool skip_text(char stop);
  bool skip_wide_character();
  bool skip_declaration();
  bool skip_attributes();
  bool read_attribute(std::string_view& name, std::string_view& value);
  std::string_view read_name();

  const char* at_;
  const char* end_;
  std::string_view name_, text_;
  bool is_ascii_ = true, is_sound_ = true, closes_itself_ = false;
};

// Without XML's white space at either end.
std::string_view trimmed(std::string_view text);

}  // namespace feedline::xml
