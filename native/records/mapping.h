#pragma once

// Copying many small pieces of a file in one system call.

#include <atomic>
#include <cstdint>

#include "files/file.h"

namespace feedline {

// A file's place in memory, made at its first use. Only the kernel ever reads that memory, so a file that was
// cut makes a copy fail, where reading it here would kill the process. Any number of threads may share one.
class Mapping {
 public:
  static constexpr size_t kMostPieces = 256;

  struct Piece {
    int64_t offset, size;
  };

  explicit Mapping(int64_t file_size) : size_(file_size) {}
  ~Mapping();
  Mapping(const Mapping&) = delete;

  // Puts the pieces end to end at `out`. False if that cannot be done this way, and they must be read.
  bool copy(const File& file, const Piece* pieces, size_t count, uint8_t* out);

 private:
  uint8_t* address(const File& file);

  const int64_t size_;
  std::atomic<uint8_t*> address_{nullptr};
};

}  // namespace feedline
