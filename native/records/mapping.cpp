#include "records/mapping.h"

#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

namespace feedline {
namespace {

// Mapped pages are the page cache's, but they count in the resident size that users watch.
constexpr int64_t kMostMappedBytes = int64_t{1} << 30;
constexpr int64_t kCacheLine = 64, kMostPrefetched = 8 * kCacheLine;

std::atomic<int64_t> mapped_bytes{0};

// As memcpy from each source in turn, but a page that is gone is no crash.
bool guarded_copy([[maybe_unused]] const iovec* sources, [[maybe_unused]] size_t count,
                  [[maybe_unused]] iovec destination) {
#ifdef __linux__
  // Writing to ourselves, since the kernel pins pages for each piece on the remote side, and not on this one.
  return ::process_vm_writev(::getpid(), sources, count, &destination, 1, 0) == ssize_t(destination.iov_len);
#else
  return false;
#endif
}

// Some sandboxes forbid the call.
bool can_copy() {
  uint8_t from = 0, to;
  const iovec source{&from, 1};
  return guarded_copy(&source, 1, {&to, 1});
}

}  // namespace

Mapping::~Mapping() {
  if (address_ == nullptr) return;
  ::munmap(address_, size_);
  mapped_bytes -= size_;
}

uint8_t* Mapping::address(const File& file) {
  uint8_t* known = address_;
  if (known != nullptr || mapped_bytes + size_ > kMostMappedBytes || !can_copy()) return known;
  void* made = ::mmap(nullptr, size_, PROT_READ, MAP_SHARED, file.descriptor(), 0);
  if (made == MAP_FAILED) return nullptr;
  if (address_.compare_exchange_strong(known, static_cast<uint8_t*>(made))) {
    mapped_bytes += size_;
  } else {
    ::munmap(made, size_);
  }
  return address_;
}

bool Mapping::copy(const File& file, const Piece* pieces, size_t count, uint8_t* out) {
  uint8_t* const start = address(file);
  if (start == nullptr || count > kMostPieces) return false;
  iovec sources[kMostPieces];
  size_t total = 0;
  for (size_t i = 0; i < count; ++i) {
    const auto [offset, size] = pieces[i];
    if (offset < 0 || size < 0 || size > size_ - offset) return false;
    sources[i] = {start + offset, size_t(size)};
    total += size;
    // A prefetch never faults, and lets the pieces' cache misses overlap.
    for (int64_t at = -offset % kCacheLine; at < size && at < kMostPrefetched; at += kCacheLine) {
      __builtin_prefetch(start + offset + at);
    }
  }
  return guarded_copy(sources, count, {out, total});
}

}  // namespace feedline
