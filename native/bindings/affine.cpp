#include "bindings/affine.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <type_traits>

#include "ragged/affine.h"

namespace feedline {
namespace {

using affine::Box, affine::Map, affine::Row;

// A contiguous array, seen as items of several doubles, or of one int64. It is far quicker to take than an
// ndarray.
template <typename Item>
class Items {
 public:
  explicit Items(nb::handle array)
      : buffer_(array, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | (std::is_const_v<Item> ? 0 : PyBUF_WRITABLE)) {
    const std::string_view format = buffer_.view().format;
    const bool has_type = std::is_integral_v<Item> ? format == "l" || format == "q" : format == "d";
    require(has_type && buffer_.view().itemsize == 8 && buffer_.size() % sizeof(Item) == 0,
            "an array has the wrong type or shape");
  }

  size_t size() const { return buffer_.size() / sizeof(Item); }
  Item* begin() const { return reinterpret_cast<Item*>(buffer_.data()); }
  Item* end() const { return begin() + size(); }

  Item& at(size_t index) const {
    if (index >= size()) throw std::out_of_range("a row is out of range");
    return begin()[index];
  }

 private:
  const Buffer buffer_;
};

// Combines each item with its partner: the one that `rows` names or, without those, the one at its own place.
// Where there are several items a row, as a matrix has, they share the partner.
template <typename Item, typename Partner, Item (*combine)(const Item&, const Partner&)>
void combine_each(nb::handle item_array, nb::handle partner_array, nb::handle row_array,
                  nb::handle out_array) {
  const Items<const Item> items(item_array);
  const Items<const Partner> partners(partner_array);
  const Items<Item> out(out_array);
  std::optional<Items<const int64_t>> rows;
  if (!row_array.is_none()) rows.emplace(row_array);
  if (items.size() == 0) return;
  const size_t count = rows ? rows->size() : partners.size();
  require(out.size() == items.size() && count > 0 && items.size() % count == 0,
          "the arrays differ in length");
  const size_t each = items.size() / count;
  for (size_t row = 0; row < count; ++row) {
    const Partner& partner = partners.at(rows ? rows->at(row) : row);
    for (size_t i = row * each; i < (row + 1) * each; ++i) out.at(i) = combine(items.at(i), partner);
  }
}

void invert(nb::handle map_array, nb::handle out_array) {
  const Items<const Map> maps(map_array);
  const Items<Map> out(out_array);
  require(out.size() == maps.size(), "the arrays differ in length");
  std::transform(maps.begin(), maps.end(), out.begin(), affine::inverted);
}

template <bool (*holds)(const Map&)>
bool all_maps(nb::handle map_array) {
  const Items<const Map> maps(map_array);
  return std::all_of(maps.begin(), maps.end(), holds);
}

}  // namespace

void bind_affine(nb::module_ module) {
  const auto def_combining = [&](const char* name, auto function) {
    module.def(name, function, nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
  };
  def_combining("multiply", &combine_each<Row, Map, affine::times>);
  def_combining("map_boxes", &combine_each<Box, Map, affine::mapped>);
  def_combining("clip_boxes", &combine_each<Box, Box, affine::clipped>);
  module.def("invert", &invert);
  module.def("are_invertible", &all_maps<affine::is_invertible>);
  module.def("keep_rectangles", &all_maps<affine::keeps_rectangles>);
  module.def("move_whole_pixels", &all_maps<affine::moves_whole_pixels>);
}

}  // namespace feedline
