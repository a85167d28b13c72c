#include "records/parse.h"

#include <algorithm>

#include "fault.h"

namespace feedline {
namespace {

constexpr size_t kMostKeysSearched = 12;

constexpr size_t kRowsBeforeReserving = 64;

// Growing a vector copies it, so the first rows' values are scaled up to a guess at the whole.
void reserve_like(std::vector<Column>& columns, double factor) {
  const auto reserve = [&](auto& values) { values.reserve(std::min(values.size() * factor * 1.25, 4e6)); };
  for (Column& column : columns) reserve(column.values.integers), reserve(column.values.floats);
}

void narrow(const Request& request, size_t number, Column& column) {
  std::vector<int64_t>& integers = column.values.integers;
  if (request.lowest == INT64_MIN && request.highest == INT64_MAX) return;
  auto* packed = reinterpret_cast<uint8_t*>(integers.data());
  for (size_t i = 0; i < integers.size(); ++i) {
    const int64_t value = integers[i];
    if (value < request.lowest || value > request.highest) {
      const auto& offsets = column.offsets;
      const auto after = std::upper_bound(offsets.begin(), offsets.end(), int64_t(i) / request.width);
      throw Misfit(after - offsets.begin() - 1, number, {Kind::kInt64, 1}, true);
    }
    // The surplus high bytes land on values that have been read, and the next store replaces them.
    store(packed + i * request.item_size, value);
  }
}

// Writers leave a key empty, or give it an empty string, to say that it is absent.
bool has_value(Bytes entry, bool is_sequence) {
  Values values;
  if (is_sequence) {
    for_each_step(entry, [&](Bytes feature) {
      Added added;
      add_feature(feature, values, added);
    });
  } else {
    add_entry(entry, values);
  }
  return !values.floats.empty() || !values.integers.empty() ||
         std::any_of(values.strings.begin(), values.strings.end(),
                     [](Bytes value) { return value.size > 0; });
}

}  // namespace

Parser::Parser(std::vector<Request> requests) : requests_(std::move(requests)) {
  for (const Request& request : requests_) {
    slot_of_request_.push_back(request.kind == Kind::kNone ? -1 : add_slot(request.key, request.is_sequence));
  }
}

void Parser::allow_only(const std::vector<std::pair<std::string, bool>>& keys) {
  for (const auto& [key, is_sequence] : keys) add_slot(other_keys_.emplace_back(key), is_sequence);
  allows_any_ = false;
}

int Parser::add_slot(std::string_view key, bool is_sequence) {
  const auto [found, is_new] = slot_of_key_.emplace(key, int(keys_.size()));
  if (is_new) keys_.push_back(key);
  const int slot = 2 * found->second + is_sequence;
  is_allowed_.resize(2 * keys_.size());
  is_allowed_[slot] = true;
  return slot;
}

int Parser::find_slot(std::string_view key) const {
  if (keys_.size() > kMostKeysSearched) {
    const auto found = slot_of_key_.find(key);
    return found == slot_of_key_.end() ? -1 : found->second;
  }
  const auto found = std::find(keys_.begin(), keys_.end(), key);
  return found == keys_.end() ? -1 : found - keys_.begin();
}

void Parser::add_row(Bytes entry, size_t number, int64_t row, Column& column) const {
  const Request& request = requests_[number];
  int64_t count = 0;
  const auto accept = [&](Added added) {
    if (added.count > 0 && added.kind != request.kind) throw Misfit(row, number, added);
    count += added.count;
  };
  if (request.is_sequence) {
    for_each_step(entry, [&](Bytes feature) {
      Added added;
      add_feature(feature, column.values, added);
      accept(added);
      column.step_sizes.push_back(added.count);
    });
    column.step_offsets.push_back(column.step_sizes.size());
  } else {
    accept(add_entry(entry, column.values));
  }
  const int64_t rows = request.single_row ? 1 : request.width == 1 ? count : count / request.width;
  if (rows * request.width != count) throw Misfit(row, number, {request.kind, count});
  column.offsets.push_back(column.offsets.back() + rows);
}

std::vector<Column> Parser::parse(const std::vector<Bytes>& records) const {
  std::vector<Column> columns(requests_.size());
  for (Column& column : columns) {
    column.offsets.reserve(records.size() + 1);
    column.offsets.push_back(0);
    column.step_offsets.push_back(0);
  }
  std::vector<Bytes> entries(2 * keys_.size());
  for (size_t row = 0; row < records.size(); ++row) {
    if (row == kRowsBeforeReserving) reserve_like(columns, double(records.size()) / row);
    try {
      if (!entries.empty()) {
        std::fill(entries.begin(), entries.end(), Bytes{});
        for_each_entry(records[row], [&](std::string_view key, bool is_sequence, Bytes entry) {
          const int slot = 2 * find_slot(key) + is_sequence;
          if (slot >= 0 && is_allowed_[slot]) {
            entries[slot] = entry;
          } else if (!allows_any_ && has_value(entry, is_sequence)) {
            throw Misfit(row, requests_.size(), {});
          }
        });
      }
      for (size_t i = 0; i < columns.size(); ++i) {
        if (slot_of_request_[i] >= 0) {
          add_row(entries[slot_of_request_[i]], i, row, columns[i]);
        } else {
          columns[i].values.strings.push_back(records[row]);
          columns[i].offsets.push_back(row + 1);
        }
      }
    } catch (const Malformed&) {
      throw Fault("the record is not a tf.train.Example, as the others are", row);
    }
  }
  for (size_t i = 0; i < columns.size(); ++i) narrow(requests_[i], i, columns[i]);
  return columns;
}

}  // namespace feedline
