#include "pixels/guarded_mapping.h"

#include <signal.h>
#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <system_error>

namespace feedline {

// A signal handler can take no lock, so these form a list that only grows, and whose items are used again.
struct GuardedRange {
  std::atomic<bool> taken{true}, is_zeros{false};
  std::atomic<uint8_t*> start{nullptr};
  std::atomic<size_t> size{0};
  GuardedRange* next = nullptr;
};

namespace {

std::atomic<GuardedRange*> ranges{nullptr};
struct sigaction earlier_action;
std::atomic<bool> passing_on{false};

GuardedRange* take_range() {
  for (GuardedRange* range = ranges; range != nullptr; range = range->next) {
    if (!range->taken.exchange(true)) return range;
  }
  auto* range = new GuardedRange;
  range->next = ranges;
  while (!ranges.compare_exchange_weak(range->next, range)) continue;
  return range;
}

bool turn_to_zeros(const void* address) {
  for (GuardedRange* range = ranges; range != nullptr; range = range->next) {
    uint8_t* const start = range->start;
    const size_t size = range->size;
    if (start == nullptr || uintptr_t(address) - uintptr_t(start) >= size || start != range->start) continue;
    range->is_zeros = true;
    return mmap(start, size, PROT_READ, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
  }
  return false;
}

void on_bus_error(int number, siginfo_t* info, void* context) {
  const bool is_fault = info->si_code > 0;
  if (is_fault && turn_to_zeros(info->si_addr)) return;
  const auto earlier = earlier_action.sa_handler;
  if (earlier == SIG_IGN && !is_fault) return;
  // The earlier handler may itself pass the signal back to this one.
  if (earlier == SIG_DFL || earlier == SIG_IGN || passing_on.exchange(true)) {
    signal(number, SIG_DFL);
    raise(number);
    return;
  }
  if (earlier_action.sa_flags & SA_SIGINFO) {
    earlier_action.sa_sigaction(number, info, context);
  } else {
    earlier(number);
  }
  passing_on = false;
}

}  // namespace

GuardedMapping::GuardedMapping(int file, size_t size) : size_(size) {
  void* data = mmap(nullptr, size, PROT_READ, MAP_SHARED, file, 0);
  if (data == MAP_FAILED) throw std::system_error(errno, std::generic_category());
  data_ = static_cast<uint8_t*>(data);
  range_ = take_range();
  range_->is_zeros = false;
  range_->size = size;
  range_->start = data_;
}

GuardedMapping::~GuardedMapping() {
  range_->start = nullptr;
  range_->taken = false;
  munmap(data_, size_);
}

bool GuardedMapping::has_turned_to_zeros() const { return range_->is_zeros; }

void guard_mappings() {
  struct sigaction ours{}, found{};
  ours.sa_sigaction = &on_bus_error;
  ours.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK;
  if (sigaction(SIGBUS, &ours, &found) == 0 && found.sa_sigaction != &on_bus_error) earlier_action = found;
}

}  // namespace feedline
