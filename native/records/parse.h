#pragma once

// Many Examples into one column for each feature asked for.

#include <deque>
#include <string>
#include <unordered_map>
#include <vector>

#include "records/example.h"

namespace feedline {

struct Request {
  std::string key;
  bool is_sequence;  // one of a SequenceExample's feature lists
  Kind kind;         // kNone asks for each record's whole payload, as one string
  int64_t width;     // the values come in rows of this many
  bool single_row;   // every record has exactly one row
  int64_t lowest, highest;
  int item_size;  // integers are narrowed to this many bytes
};

struct Column {
  Values values;                      // narrowed integers lie packed at the start of their vector
  std::vector<int64_t> offsets;       // [B+1], in rows
  std::vector<int64_t> step_offsets;  // sequences: [B+1], in steps
  std::vector<int64_t> step_sizes;    // sequences: the number of values in each step
};

// A sound record does not hold what a request asks for. A `request` past the last one says that it has a
// value under a key that is not allowed.
struct Misfit : std::exception {
  Misfit(int64_t row, size_t request, Added found, bool bad_value = false)
      : row(row), request(request), found(found), bad_value(bad_value) {}
  int64_t row;
  size_t request;
  Added found;
  bool bad_value;  // kind and count fit, but a value does not
};

// Any number of threads may share one.
class Parser {
 public:
  explicit Parser(std::vector<Request> requests);
  Parser(const Parser&) = delete;

  const std::vector<Request>& requests() const { return requests_; }

  // Makes a value under any key but these and the requested ones a Misfit. Each key comes with whether it is
  // a sequence's. Call it before the parser is shared.
  void allow_only(const std::vector<std::pair<std::string, bool>>& keys);

  // The columns' strings point into `records`.
  std::vector<Column> parse(const std::vector<Bytes>& records) const;

 private:
  int add_slot(std::string_view key, bool is_sequence);
  int find_slot(std::string_view key) const;
  void add_row(Bytes entry, size_t request, int64_t row, Column& column) const;

  const std::vector<Request> requests_;
  // Requests for the same key share a slot.
  std::vector<int> slot_of_request_;
  std::vector<std::string_view> keys_;
  std::unordered_map<std::string_view, int> slot_of_key_;
  std::deque<std::string> other_keys_;
  std::vector<uint8_t> is_allowed_;  // by slot
  bool allows_any_ = true;
};

}  // namespace feedline
