#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "bindings/common.h"
#include "fault.h"
#include "records/crc32c.h"
#include "records/encode.h"
#include "records/framing.h"
#include "records/parse.h"
#include "records/shards.h"
#include "records/survey.h"
#include "records/tensor.h"

namespace feedline {
namespace {

std::string file_name(nb::bytes path) { return {path.c_str(), path.size()}; }

// A memoryview of `size` bytes from Python's allocator.
nb::object allocate_view(nb::handle allocate, size_t size) { return allocate(size).attr("data"); }

// A NumPy array of objects, where `make(i)` gives a new reference to each.
template <typename Make>
nb::object object_array(size_t size, Make&& make) {
  nb::object array = nb::module_::import_("numpy").attr("empty")(size, "O");
  const Buffer slots(array, PyBUF_WRITABLE);
  auto** items = reinterpret_cast<PyObject**>(slots.data());
  for (size_t i = 0; i < size; ++i) {
    PyObject* item = make(i);
    if (item == nullptr) throw nb::python_error();
    Py_XSETREF(items[i], item);
  }
  return array;
}

PyObject* new_bytes(Bytes bytes) { return PyBytes_FromStringAndSize(as_text(bytes).data(), bytes.size); }

enum class StringForm { kBytes, kText, kView };

class ColumnParser {
 public:
  explicit ColumnParser(nb::sequence features) : parser_(requests_of(features)) {
    for (nb::handle feature : features) forms_.push_back(StringForm(nb::cast<int>(feature[8])));
  }

  std::vector<Column> parse(const std::vector<Bytes>& records) const { return parser_.parse(records); }

  // The columns' strings lie in `memory`, a memoryview.
  nb::list to_python(std::vector<Column>&& columns, nb::handle memory) const {
    nb::list results;
    for (size_t i = 0; i < columns.size(); ++i) {
      Column& column = columns[i];
      const Request& request = parser_.requests()[i];
      nb::object values = request.kind == Kind::kInt64   ? to_numpy(std::move(column.values.integers))
                          : request.kind == Kind::kFloat ? to_numpy(std::move(column.values.floats))
                                                         : strings_of(column, i, memory);
      nb::object steps = nb::none();
      if (request.is_sequence) {
        steps =
            nb::make_tuple(to_numpy(std::move(column.step_sizes)), to_numpy(std::move(column.step_offsets)));
      }
      results.append(nb::make_tuple(values, to_numpy(std::move(column.offsets)), steps));
    }
    return results;
  }

  nb::list parse_frames(nb::handle memory, Vector<int64_t> starts, Vector<int64_t> sizes) const {
    const Buffer buffer(memory);
    require(starts.size() == sizes.size(), "one size per start");
    std::vector<Column> columns;
    {
      nb::gil_scoped_release released;
      std::vector<Bytes> records;
      for (size_t row = 0; row < starts.size(); ++row) {
        const size_t start = starts(row), size = sizes(row);
        require(start <= buffer.size() && size <= buffer.size() - start, "a frame lies outside the memory");
        if (const char* cause = frame_fault({buffer.data() + start, size})) throw Fault(cause, row);
        records.push_back(payload_of({buffer.data() + start, size}));
      }
      columns = parse(records);
    }
    return to_python(std::move(columns), memory);
  }

 private:
  static std::vector<Request> requests_of(nb::sequence features) {
    std::vector<Request> requests;
    for (nb::handle f : features) {
      const auto number = [&](int i) { return nb::cast<int64_t>(f[i]); };
      const Request request{nb::cast<std::string>(f[0]),
                            nb::cast<bool>(f[1]),
                            Kind(number(2)),
                            number(3),
                            nb::cast<bool>(f[4]),
                            number(5),
                            number(6),
                            int(number(7))};
      require(request.width >= (request.single_row ? 0 : 1), "a row needs a width");
      require(request.item_size >= 1 && request.item_size <= 8, "an integer takes one to eight bytes");
      requests.push_back(request);
    }
    return requests;
  }

  nb::object strings_of(const Column& column, size_t request, nb::handle memory) const {
    const std::vector<Bytes>& strings = column.values.strings;
    const StringForm form = forms_[request];
    const uint8_t* base = Buffer(memory).data();
    return object_array(strings.size(), [&](size_t i) {
      const Bytes value = strings[i];
      if (form == StringForm::kBytes) return new_bytes(value);
      if (form == StringForm::kView) return slice(memory, value.data - base, value.size).release().ptr();
      PyObject* text = PyUnicode_DecodeUTF8(as_text(value).data(), value.size, "surrogatepass");
      if (text != nullptr || !PyErr_ExceptionMatches(PyExc_UnicodeDecodeError)) return text;
      PyErr_Clear();
      const int64_t position = i / parser_.requests()[request].width;
      const auto after = std::upper_bound(column.offsets.begin(), column.offsets.end(), position);
      throw Misfit(after - column.offsets.begin() - 1, request, {Kind::kBytes, 1}, true);
    });
  }

  const Parser parser_;
  std::vector<StringForm> forms_;
};

// The GIL guards the list of shards. A shard, once loaded, never changes, so reads use it without the GIL.
class ShardTable {
 public:
  ShardTable(std::vector<int64_t> counts, Input<int64_t, nb::shape<-1, 3>> runs)
      : counts_(std::move(counts)), shards_(counts_.size()) {
    for (size_t i = 0; i < runs.shape(0); ++i) runs_.push_back({runs(i, 0), runs(i, 1), runs(i, 2)});
  }

  ShardTable(const ShardTable&) = delete;

  void load(size_t shard, nb::bytes path, int64_t file_size, int64_t modified_ns,
            nb::ndarray<uint32_t, nb::ndim<1>, nb::c_contig, nb::device::cpu> sizes) {
    require(shard < counts_.size() && int64_t(sizes.size()) == counts_[shard], "one size per record");
    if (shards_[shard]) return;
    shards_[shard] =
        std::make_unique<Shard>(file_name(path), file_size, modified_ns, sizes.data(), sizes.size());
    held_.push_back(sizes);
  }

  nb::tuple locate(int64_t position) const {
    const auto [shard, record] = place_of(position);
    return nb::make_tuple(shard, record, shards_[shard] ? shards_[shard]->offset(record) : -1);
  }

  nb::list read(Vector<int64_t> positions, const ColumnParser& parser, nb::handle load, nb::handle allocate) {
    const ReadPlan plan = plan_read(positions, load);
    const nb::object memory = allocate_view(allocate, plan.buffer_size());
    const Buffer buffer(memory, PyBUF_WRITABLE);
    require(buffer.size() >= plan.buffer_size(), "the buffer is too small");
    std::vector<Column> columns;
    {
      nb::gil_scoped_release released;
      columns = parser.parse(plan.read(buffer.data()));
    }
    return parser.to_python(std::move(columns), memory);
  }

  void survey(Vector<int64_t> positions, Survey& survey, nb::handle load) {
    const ReadPlan plan = plan_read(positions, load);
    nb::gil_scoped_release released;
    const std::unique_ptr<uint8_t[]> buffer(new uint8_t[plan.buffer_size()]);
    for (const Bytes record : plan.read(buffer.get())) survey.add(record);
  }

 private:
  Place place_of(int64_t position) const {
    require(!runs_.empty(), "there are no records");
    const Place place = find_place(runs_, position);
    require(size_t(place.shard) < counts_.size() && place.record >= 0 && place.record < counts_[place.shard],
            "a position is out of range");
    return place;
  }

  ReadPlan plan_read(Vector<int64_t> positions, nb::handle load) {
    std::vector<Place> places(positions.size());
    for (size_t row = 0; row < places.size(); ++row) {
      places[row] = place_of(positions(row));
      if (shards_[places[row].shard]) continue;
      load(places[row].shard);
      require(shards_[places[row].shard] != nullptr, "the shard was not loaded");
    }
    return ReadPlan(shards_, places);
  }

  const std::vector<int64_t> counts_;
  std::vector<Run> runs_;
  std::vector<std::unique_ptr<Shard>> shards_;
  std::vector<nb::ndarray<uint32_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>> held_;
};

nb::tuple scan(nb::bytes path, bool thorough) {
  const std::string name = file_name(path);
  Scan found;
  {
    nb::gil_scoped_release released;
    found = scan_frames(File(name, 0), thorough);
  }
  nb::dict damage;
  for (const auto& [record, cause] : found.damage) damage[nb::int_(record)] = cause;
  return nb::make_tuple(to_numpy(std::move(found.sizes)), damage);
}

nb::dict describe(const StringFacts& facts) {
  nb::dict result;
  result["count"] = facts.count, result["empty"] = facts.empty, result["texts"] = facts.texts;
  result["pictures"] = facts.pictures, result["tensors"] = facts.tensors;
  result["tensor_dtype"] = facts.tensor_dtype, result["tensor_shape"] = facts.tensor_shape;
  return result;
}

nb::dict describe_survey(const Survey& survey) {
  nb::list features;
  for (const bool is_sequence : {false, true}) {
    for (const auto& [key, facts] : survey.features[is_sequence]) {
      nb::dict f;
      f["key"] = key, f["is_sequence"] = is_sequence, f["records"] = facts.records;
      f["kind_counts"] = std::vector<int64_t>(facts.records_of_kind, facts.records_of_kind + 4);
      f["stated_kind"] = int(facts.stated_kind), f["least"] = facts.counts.least,
      f["most"] = facts.counts.most;
      f["divisor"] = facts.count_divisor, f["signature"] = facts.count_signature;
      f["strings"] = describe(facts.strings);
      features.append(f);
    }
  }
  nb::dict result;
  result["records"] = survey.records, result["examples"] = survey.examples;
  result["payloads"] = describe(survey.payloads), result["features"] = features;
  return result;
}

// Keeps the GIL: the work is one copy of values that were just read.
nb::tuple join_tensors(nb::iterable messages, int dtype, size_t rank) {
  std::vector<uint8_t> numbers;
  std::vector<int64_t> shapes;
  nb::list strings;
  size_t count = 0;
  for (nb::handle message : messages) {
    const Buffer buffer(message);
    const std::optional<Tensor> tensor = parse_tensor(buffer.bytes());
    if (!tensor || tensor->dtype != dtype || tensor->shape.size() != rank) {
      throw Fault("it is not a serialized tensor of the others' type and rank", count);
    }
    numbers.insert(numbers.end(), tensor->numbers.begin(), tensor->numbers.end());
    shapes.insert(shapes.end(), tensor->shape.begin(), tensor->shape.end());
    for (const Bytes value : tensor->strings) strings.append(nb::bytes(value.data, value.size));
    ++count;
  }
  return nb::make_tuple(to_numpy(std::move(numbers)), strings, to_numpy(std::move(shapes), {count, rank}));
}

// What the encoder points into, kept alive and in place until it is done.
struct Borrowed {
  std::deque<Buffer> buffers;
  std::vector<nb::object> objects;

  Bytes string(nb::handle value) {
    if (PyUnicode_Check(value.ptr()) && PyUnicode_IS_ASCII(value.ptr())) {
      objects.push_back(nb::borrow(value));
      return {PyUnicode_1BYTE_DATA(value.ptr()), size_t(PyUnicode_GET_LENGTH(value.ptr()))};
    }
    if (!PyUnicode_Check(value.ptr())) return buffers.emplace_back(value).bytes();
    // File names that are not UTF-8 reach Python with lone surrogates.
    const nb::object encoded = nb::steal(PyUnicode_AsEncodedString(value.ptr(), "utf-8", "surrogatepass"));
    if (!encoded.is_valid()) throw nb::python_error();
    return buffers.emplace_back(encoded).bytes();
  }

  template <typename T>
  const T* numbers(nb::handle array, size_t& count) {
    count = nb::cast<Vector<T>>(array, false).size();
    return reinterpret_cast<const T*>(buffers.emplace_back(array).data());
  }
};

nb::tuple encode(nb::sequence given, size_t rows, nb::handle allocate) {
  Borrowed borrowed;
  std::vector<StoredColumn> columns;
  for (nb::handle item : given) {
    StoredColumn& column = columns.emplace_back();
    column.key = nb::cast<std::string>(item[0]);
    column.kind = Kind(nb::cast<int>(item[1]));
    size_t count = 0, offset_count = 0;
    if (column.kind == Kind::kInt64) {
      column.integers = borrowed.numbers<int64_t>(item[2], count);
    } else if (column.kind == Kind::kFloat) {
      column.floats = borrowed.numbers<float>(item[2], count);
    } else {
      require(column.kind == Kind::kBytes, "a column needs a kind");
      for (nb::handle value : nb::object(item[2])) column.strings.push_back(borrowed.string(value));
      count = column.strings.size();
    }
    const int64_t* offsets = column.offsets = borrowed.numbers<int64_t>(item[3], offset_count);
    require(offset_count == rows + 1 && offsets[0] >= 0 && std::is_sorted(offsets, offsets + rows + 1) &&
                size_t(offsets[rows]) <= count,
            "the offsets do not fit the values");
  }
  const Encoder encoder(columns, rows);
  const nb::object memory = allocate_view(allocate, encoder.total_size());
  const Buffer buffer(memory, PyBUF_WRITABLE);
  require(buffer.size() == encoder.total_size(), "the buffer has the wrong size");
  {
    nb::gil_scoped_release released;
    encoder.write(buffer.data());
  }
  return nb::make_tuple(memory, to_numpy(std::vector<uint32_t>(encoder.frame_sizes())));
}

nb::bytes frame(nb::handle payload) {
  const Buffer content(payload);
  std::vector<uint8_t> framed(content.size() + kFramingBytes);
  std::copy_n(content.data(), content.size(), framed.data() + kHeaderBytes);
  seal_frame(framed.data(), content.size());
  return nb::bytes(framed.data(), framed.size());
}

}  // namespace

void bind_records(nb::module_ module) {
  PyObject* misfit_type = PyErr_NewException("feedline._native.records.Misfit", nullptr, nullptr);
  module.attr("Misfit") = nb::handle(misfit_type);
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Misfit& m) {
          const nb::tuple args =
              nb::make_tuple(m.row, m.request, int(m.found.kind), m.found.count, m.bad_value);
          PyErr_SetObject(static_cast<PyObject*>(type), args.ptr());
        }
      },
      misfit_type);

  nb::class_<ColumnParser>(module, "Parser")
      .def(nb::init<nb::sequence>())
      .def("parse", &ColumnParser::parse_frames);
  nb::class_<Survey>(module, "Survey").def(nb::init<>()).def("describe", &describe_survey);
  nb::class_<ShardTable>(module, "ShardTable")
      .def(nb::init<std::vector<int64_t>, Input<int64_t, nb::shape<-1, 3>>>())
      .def("load", &ShardTable::load)
      .def("locate", &ShardTable::locate)
      .def("read", &ShardTable::read)
      .def("survey", &ShardTable::survey);
  module.def("crc32c", [](nb::handle data) { return crc32c(Buffer(data).bytes()); });
  module.def("is_header", [](nb::handle data) {
    const Buffer start(data);
    return start.size() >= kHeaderBytes && is_header(start.data());
  });
  module.def("scan", &scan);
  module.def("join_tensors", &join_tensors);
  module.def("encode", &encode);
  module.def("frame", &frame);
}

}  // namespace feedline
