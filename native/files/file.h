#pragma once

#include <cstdint>
#include <string>

namespace feedline {

// Returns how many bytes were read: fewer than `size` only at the end of the file.
int64_t read_at(int descriptor, int64_t offset, int64_t size, uint8_t* out, int64_t item);

// A file open for reading. It uses pread, because reading a mapped file that was cut kills the process.
class File {
 public:
  // `item` goes into the Fault when the file cannot be opened.
  File(const std::string& path, int64_t item);
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  int64_t read(int64_t offset, int64_t size, uint8_t* out, int64_t item) const {
    return read_at(descriptor_, offset, size, out, item);
  }
  int descriptor() const { return descriptor_; }
  int64_t size() const { return size_; }
  int64_t modified_ns() const { return modified_ns_; }

 private:
  int descriptor_;
  int64_t size_;
  int64_t modified_ns_;
};

}  // namespace feedline
