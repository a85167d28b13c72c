#include "xml/columns.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <limits>

#include "xml/tokens.h"

namespace feedline::xml {
namespace {

constexpr double kNoNumber = std::numeric_limits<double>::quiet_NaN();

bool matches(std::string_view tag, std::string_view lower) {
  return std::equal(tag.begin(), tag.end(), lower.begin(), lower.end(),
                    [](char a, char b) { return (a >= 'A' && a <= 'Z' ? a + ('a' - 'A') : a) == b; });
}

double to_number(std::string_view text) {
  const auto is_decimal = [](char c) { return (c >= '0' && c <= '9') || c == '.' || c == '-' || c == 'e'; };
  if (text.empty() || !std::all_of(text.begin(), text.end(), is_decimal)) return kNoNumber;
#ifdef __cpp_lib_to_chars
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? number : kNoNumber;
#else
  // In a locale with decimal commas this stops short, which gives no number rather than a wrong one.
  const std::string terminated(text);
  char* end = nullptr;
  const double number = std::strtod(terminated.c_str(), &end);
  return *end == '\0' ? number : kNoNumber;
#endif
}

}  // namespace

Columns::Columns(const Query& query)
    : texts(query.texts.size()),
      numbers(query.numbers.size()),
      deepest_(query.deepest),
      nodes_{{query.root, {kItem}}, {query.item}},
      codes_(query.texts.size()) {
  const auto is_per_item = [&](const std::string& path) { return path.rfind(query.item + "/", 0) == 0; };
  for (size_t i = 0; i < texts.size(); ++i) {
    const int node = insert(query.texts[i]);
    nodes_[node].text = i;
    text_per_item_.push_back(is_per_item(query.texts[i]));
    codes_[i].emplace(texts[i].distinct.emplace_back(), 0);
  }
  for (size_t i = 0; i < numbers.size(); ++i) {
    const int node = insert(query.numbers[i]);
    nodes_[node].number = i;
    number_per_item_.push_back(is_per_item(query.numbers[i]));
  }
}

int Columns::insert(std::string_view path) {
  int node = kRoot;
  for (size_t start = 0, end = 0; end != path.npos; start = end + 1) {
    end = path.find('/', start);
    const std::string_view tag = path.substr(start, end - start);
    if (child_of(node, tag) == kNone) {
      nodes_[node].children.push_back(nodes_.size());
      nodes_.push_back({std::string(tag)});
      node = nodes_.size() - 1;
    } else {
      node = child_of(node, tag);
    }
  }
  return node;
}

int Columns::child_of(int node, std::string_view tag) const {
  for (const int child : nodes_[node].children) {
    if (matches(tag, nodes_[child].tag)) return child;
  }
  return kNone;
}

void Columns::add(Bytes document) {
  const size_t row = verdicts.size(), first_item = items_;
  resize(false, row + 1);
  verdicts.push_back(read(document));
  if (verdicts.back() == Verdict::kUnusual) {
    resize(true, items_ = first_item);
    resize(false, row);
    resize(false, row + 1);
  }
  item_counts.push_back(items_ - first_item);
}

void Columns::resize(bool per_item, size_t rows) {
  for (size_t i = 0; i < texts.size(); ++i) {
    if (text_per_item_[i] == per_item) texts[i].codes.resize(rows);
  }
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (number_per_item_[i] == per_item) numbers[i].resize(rows, kNoNumber);
  }
}

Verdict Columns::read(Bytes document) {
  Tokens tokens(document);
  if (tokens.next() != Token::kOpen || !trimmed(tokens.text()).empty()) return Verdict::kUnusual;
  if (!matches(tokens.name(), nodes_[kRoot].tag)) return Verdict::kUnusual;
  open_.assign(1, {tokens.name(), kRoot, ++elements_});
  while (!open_.empty()) {
    const Token token = tokens.next();
    if (token == Token::kOpen) {
      if (!open(tokens.name())) return Verdict::kUnusual;
      continue;
    }
    const Open& closed = open_.back();
    if (token != Token::kClose || tokens.name() != closed.tag) return Verdict::kUnusual;
    if (closed.node != kNone && !store(nodes_[closed.node], tokens.text())) return Verdict::kUnusual;
    open_.pop_back();
  }
  if (tokens.next() != Token::kEnd || !trimmed(tokens.text()).empty()) return Verdict::kUnusual;
  return tokens.is_ascii() ? Verdict::kAscii : Verdict::kUtf8;
}

bool Columns::open(std::string_view tag) {
  const Open parent = open_.back();
  if (open_.size() >= deepest_) return false;
  int node = kNone;
  if (parent.node != kNone) {
    if (nodes_[parent.node].text != kNone || nodes_[parent.node].number != kNone) return false;
    node = child_of(parent.node, tag);
  }
  if (node == kItem) {
    resize(true, ++items_);
  } else if (node == kNone) {
    if (matches(tag, nodes_[kItem].tag)) return false;
  } else {
    if (nodes_[node].last_parent == parent.serial) return false;
    nodes_[node].last_parent = parent.serial;
  }
  open_.push_back({tag, node, ++elements_});
  return true;
}

bool Columns::store(const Node& node, std::string_view text) {
  if (node.number != kNone) numbers[node.number].back() = to_number(trimmed(text));
  if (node.text == kNone) return true;
  // A parser turns these into line feeds.
  if (text.find('\r') != text.npos) return false;
  TextColumn& column = texts[node.text];
  auto& codes = codes_[node.text];
  auto found = codes.find(text);
  if (found == codes.end()) {
    const int32_t code = column.distinct.size();
    found = codes.emplace(column.distinct.emplace_back(text), code).first;
  }
  column.codes.back() = found->second;
  return true;
}

}  // namespace feedline::xml
