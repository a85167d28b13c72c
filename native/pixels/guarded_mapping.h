#pragma once

#include <cstddef>
#include <cstdint>

namespace feedline {

// The start of a file, mapped for reading. It may reach past the file's end.
//
// Reading a part that the file has lost raises SIGBUS, which would kill the process. After `guard_mappings`,
// the whole mapping turns to zeros instead, for good. So a reader must check afterwards that what it read is
// still there.
class GuardedMapping {
 public:
  // Throws std::system_error.
  GuardedMapping(int file, size_t size);
  ~GuardedMapping();
  GuardedMapping(const GuardedMapping&) = delete;
  GuardedMapping& operator=(const GuardedMapping&) = delete;

  uint8_t* data() const { return data_; }
  bool has_turned_to_zeros() const;

 private:
  uint8_t* data_;
  const size_t size_;
  struct GuardedRange* range_;
};

// Call it before each spell of reading: torch's workers and Python's faulthandler set handlers of their own
// at any time. Signals that are not about a GuardedMapping go on to the handler that was there.
void guard_mappings();

}  // namespace feedline
