// Drives a target without libFuzzer, for any compiler and processor: `target RUNS FILE...` runs it on each
// file, then on RUNS mutations of them. The mutations are the same every time.

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <fstream>
#include <iterator>
#include <random>
#include <string>
#include <vector>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

// So that every finding reaches `keep_input`.
extern "C" const char* __asan_default_options() { return "abort_on_error=1"; }
extern "C" const char* __ubsan_default_options() { return "abort_on_error=1:print_stacktrace=1"; }

namespace {

using Input = std::vector<uint8_t>;

Input current;

void keep_input(int signal) {
  std::ofstream("crash", std::ios::binary)
      .write(reinterpret_cast<const char*>(current.data()), current.size());
  std::fputs("The input is in ./crash\n", stderr);
  std::signal(signal, SIG_DFL);
}

void run(const Input& input) {
  // A new vector has no spare room, so the sanitizer sees the first byte too many.
  current = Input(input);
  LLVMFuzzerTestOneInput(current.data(), current.size());
}

void mutate(Input& input, const Input& other, std::mt19937_64& chance) {
  if (input.empty() || other.empty()) return;
  // Half of the changes fall near the start, where headers are.
  const size_t at = chance() % (chance() % 2 ? input.size() : std::min<size_t>(input.size(), 64));
  const size_t from = chance() % other.size(), length = 1 + chance() % 16;
  constexpr uint8_t kEdges[] = {0, 1, 0x7F, 0x80, 0xFF};
  switch (chance() % 8) {
    case 0:
      input.resize(at);
      break;
    case 1:
      input.erase(input.begin() + at, input.begin() + std::min(at + length, input.size()));
      break;
    case 2:
      input.insert(input.begin() + at, other.begin() + from,
                   other.begin() + std::min(from + length, other.size()));
      break;
    case 3:
      input[at] = kEdges[chance() % std::size(kEdges)];
      break;
    case 4:
      input[at] ^= 1 << chance() % 8;
      break;
    default:
      input[at] = uint8_t(chance());
  }
}

}  // namespace

int main(int count, char** arguments) {
  if (count < 3) return std::fprintf(stderr, "usage: %s RUNS FILE...\n", arguments[0]), 2;
  std::signal(SIGABRT, keep_input);
  std::vector<Input> seeds;
  for (int i = 2; i < count; ++i) {
    std::ifstream file(arguments[i], std::ios::binary);
    if (!file) return std::fprintf(stderr, "%s cannot be read\n", arguments[i]), 2;
    run(seeds.emplace_back(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>()));
  }
  const size_t runs = std::stoul(arguments[1]);
  std::mt19937_64 chance(0);
  for (size_t i = 0; i < runs; ++i) {
    Input input = seeds[chance() % seeds.size()];
    for (int changes = 1 + chance() % 4; changes > 0; --changes) {
      const Input& other = seeds[chance() % seeds.size()];
      mutate(input, other, chance);
    }
    run(input);
  }
  std::fprintf(stderr, "stat::number_of_executed_units: %zu\n", seeds.size() + runs);
}
