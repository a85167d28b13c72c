#include "records/shards.h"

#include <algorithm>
#include <optional>

#include "fault.h"
#include "files/file.h"
#include "records/framing.h"

namespace feedline {
namespace {

// Copying this many unwanted bytes costs about as much as another system call.
constexpr int64_t kLargestGap = 2048;
// A span's checksums are computed while it is still in the processor's cache.
constexpr int64_t kLargestSpan = 256 << 10;

}  // namespace

Shard::Shard(std::string path, int64_t file_size, int64_t modified_ns, uint32_t* sizes, int64_t count)
    : path(std::move(path)), file_size(file_size), modified_ns(modified_ns), ends_(sizes) {
  uint32_t end = 0;
  for (int64_t record = 0; record < count; ++record) {
    if (__builtin_add_overflow(end, sizes[record], &end)) wraps_.push_back(record);
    sizes[record] = end;
  }
}

int64_t Shard::offset(int64_t record) const {
  if (record == 0) return 0;
  const int64_t wraps = std::lower_bound(wraps_.begin(), wraps_.end(), record) - wraps_.begin();
  return wraps << 32 | ends_[record - 1];
}

Place find_place(const std::vector<Run>& runs, int64_t position) {
  // Without branches, which a shuffled order would mispredict.
  const Run* run = runs.data();
  for (size_t count = runs.size(); count > 1; count -= count / 2) {
    run += run[count / 2].start <= position ? count / 2 : 0;
  }
  return {run->shard, run->record + position - run->start};
}

ReadPlan::ReadPlan(const std::vector<std::unique_ptr<Shard>>& shards, const std::vector<Place>& places) {
  records_.reserve(places.size());
  for (const auto& [shard, record] : places) {
    records_.push_back(
        {shard, shards[shard]->offset(record), shards[shard]->size(record), int64_t(records_.size())});
  }
  const auto in_file_order = [](const Record& a, const Record& b) {
    return a.shard != b.shard ? a.shard < b.shard : a.offset < b.offset;
  };
  if (!std::is_sorted(records_.begin(), records_.end(), in_file_order)) {
    std::sort(records_.begin(), records_.end(), in_file_order);
  }
  for (size_t i = 0; i < records_.size(); ++i) {
    const Record& record = records_[i];
    const Shard* shard = shards[record.shard].get();
    if (spans_.empty() || spans_.back().shard != shard || spans_.back().size > kLargestSpan ||
        record.offset > spans_.back().offset + spans_.back().size + kLargestGap) {
      spans_.push_back({shard, record.offset, 0, i, i});
    }
    Span& span = spans_.back();
    span.size = std::max(span.size, record.offset + record.size - span.offset);
    span.last = i;
  }
  for (const Span& span : spans_) buffer_size_ += span.size;
}

std::vector<Bytes> ReadPlan::read(uint8_t* buffer) const {
  std::vector<Bytes> payloads(records_.size());
  std::optional<File> file;
  const Shard* open_shard = nullptr;
  int64_t changed_row = -1;
  for (const Span& span : spans_) {
    const int64_t first_row = records_[span.first].row;
    if (span.shard != open_shard) {
      open_shard = span.shard;
      file.emplace(open_shard->path, first_row);
      if (file->size() != open_shard->file_size || file->modified_ns() != open_shard->modified_ns) {
        changed_row = first_row;
      }
    }
    const int64_t filled = file->read(span.offset, span.size, buffer, first_row);
    for (size_t i = span.first; i <= span.last; ++i) {
      const Record& record = records_[i];
      const int64_t start = record.offset - span.offset;
      const Bytes frame{buffer + start, size_t(start + record.size <= filled ? record.size : 0)};
      if (const char* cause = frame_fault(frame)) throw Fault(cause, record.row);
      payloads[record.row] = payload_of(frame);
    }
    buffer += span.size;
  }
  // Last, because a failed checksum says more.
  if (changed_row >= 0) {
    throw Fault("the file has changed since the dataset was opened; open the dataset again", changed_row);
  }
  return payloads;
}

}  // namespace feedline
