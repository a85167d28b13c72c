#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "bytes.h"

namespace feedline::xml {

// Tags are in lower case, and match in any case.
struct Query {
  std::string root;
  std::string item;  // the child of the root that repeats
  // Paths below the root, such as "size/width". One that starts with `item` has a row for each item, and any
  // other a row for each document.
  std::vector<std::string> texts, numbers;
  size_t deepest = 0;
};

enum class Verdict : int8_t {
  kUnusual = 0,  // not read: it has no items, and its rows are empty
  kAscii = 1,
  kUtf8 = 2,
};

struct TextColumn {
  std::deque<std::string> distinct;  // the first is the empty text, which also stands for an absent element
  std::vector<int32_t> codes;
};

// Gathers the text of chosen elements from many documents. A document is unusual if it is not plain and well
// formed, or if the query leaves any doubt: an element on a path repeats, a chosen one has children, or an
// item lies elsewhere than in the root.
class Columns {
 public:
  explicit Columns(const Query& query);

  void add(Bytes document);

  std::vector<Verdict> verdicts;
  std::vector<int64_t> item_counts;
  std::vector<TextColumn> texts;
  std::vector<std::vector<double>> numbers;  // NaN for all that is not a plain decimal number

 private:
  static constexpr int kNone = -1, kRoot = 0, kItem = 1;
  struct Node {
    std::string tag;
    std::vector<int> children = {};
    int text = kNone, number = kNone;
    uint64_t last_parent = 0;  // the element that it was last seen in
  };
  struct Open {
    std::string_view tag;
    int node;
    uint64_t serial;
  };

  int insert(std::string_view path);
  int child_of(int node, std::string_view tag) const;
  Verdict read(Bytes document);
  bool open(std::string_view tag);
  bool store(const Node& node, std::string_view text);
  void resize(bool per_item, size_t rows);

  size_t deepest_;
  std::vector<Node> nodes_;
  std::vector<bool> text_per_item_, number_per_item_;
  std::vector<std::unordered_map<std::string_view, int32_t>> codes_;
  std::vector<Open> open_;
  uint64_t elements_ = 0;
  size_t items_ = 0;
};

}  // namespace feedline::xml
