// A TensorProto: one that is taken has as many values as its shape says.

#include "records/tensor.h"

#include "target.h"

namespace feedline {

void fuzz(Input input) {
  const Memory message = copy_of(input.rest());
  const std::optional<Tensor> tensor = parse_tensor(bytes_of(message));
  if (!tensor) return;
  size_t count = 1;
  for (const int64_t length : tensor->shape) count *= length;
  if (tensor->dtype == kStringTensor) {
    expect(tensor->strings.size() == count, "a tensor has one string for each place");
    for (const Bytes string : tensor->strings) copy_of(string);
    return;
  }
  expect(tensor->numbers.size() + tensor->repeats * tensor->item_size == count * tensor->item_size,
         "a tensor has one number for each place");
  if (tensor->repeats > 1000) return;  // more of them reach no other code, and slow the search
  Memory numbers;
  append_numbers(*tensor, numbers);
  expect(numbers.size() == count * tensor->item_size, "the repeats are written out");
}

}  // namespace feedline
