// The reader of plain XML: a document's rows do not depend on its neighbours, and Expat, which Python reads
// the other documents with, finds the same in every document that is taken.

#include "target.h"
#include "xml/columns.h"
#include "xml/tokens.h"

#ifdef FEEDLINE_EXPAT
#include <expat.h>
#endif

namespace feedline {
namespace {

enum { kFileName, kName };
const xml::Query kQuery{
    "annotation", "object", {"filename", "object/name"}, {"size/width", "object/bndbox/xmin"}, 20};

using Texts = std::vector<std::string>;

// The last document's file name, and then its objects' names.
Texts texts_of(const xml::Columns& columns) {
  const xml::TextColumn &files = columns.texts[kFileName], &names = columns.texts[kName];
  Texts texts{files.distinct.at(files.codes.back())};
  for (size_t i = names.codes.size() - columns.item_counts.back(); i < names.codes.size(); ++i) {
    texts.push_back(names.distinct.at(names.codes[i]));
  }
  return texts;
}

// The same for numbers, by their bits, since NaN equals nothing.
Memory numbers_of(const xml::Columns& columns) {
  std::vector<double> numbers(columns.numbers[1].end() - columns.item_counts.back(),
                              columns.numbers[1].end());
  numbers.push_back(columns.numbers[0].back());
  return copy_of({reinterpret_cast<const uint8_t*>(numbers.data()), numbers.size() * sizeof(double)});
}

#ifdef FEEDLINE_EXPAT
struct Oracle {
  explicit Oracle(std::string_view document) {
    // Python's side removes these before it parses.
    if (document.substr(0, 3) == "\xEF\xBB\xBF") document.remove_prefix(3);
    document = xml::trimmed(document);
    XML_Parser parser = XML_ParserCreateNS("UTF-8", '}');
    XML_SetUserData(parser, this);
    XML_SetElementHandler(parser, &open, &close);
    XML_SetCharacterDataHandler(parser, &add_text);
    is_well_formed = XML_Parse(parser, document.data(), document.size(), true) == XML_STATUS_OK;
    XML_ParserFree(parser);
  }

  static void open(void* self, const char* tag, const char**) {
    auto& oracle = *static_cast<Oracle*>(self);
    oracle.path += '/';
    for (; *tag != '\0'; ++tag) oracle.path += *tag >= 'A' && *tag <= 'Z' ? *tag - 'A' + 'a' : *tag;
    if (oracle.path == "/annotation/object") oracle.texts.emplace_back();
  }

  static void close(void* self, const char*) {
    std::string& path = static_cast<Oracle*>(self)->path;
    path.resize(path.rfind('/'));
  }

  static void add_text(void* self, const char* text, int size) {
    auto& oracle = *static_cast<Oracle*>(self);
    if (oracle.path == "/annotation/filename") oracle.texts.front().append(text, size);
    if (oracle.path == "/annotation/object/name") oracle.texts.back().append(text, size);
  }

  std::string path;
  Texts texts{""};
  bool is_well_formed;
};
#endif

}  // namespace

void fuzz(Input input) {
  const Memory document = copy_of(input.rest());
  const Memory start = copy_of({document.data(), document.size() * 3 / 4});
  xml::Columns alone(kQuery), among(kQuery);
  alone.add(bytes_of(document));
  for (const Memory* one : {&document, &start, &document}) among.add(bytes_of(*one));

  const size_t items = among.item_counts.at(0) + among.item_counts.at(1) + among.item_counts.at(2);
  expect(among.texts[kFileName].codes.size() == 3 && among.numbers[0].size() == 3 &&
             among.texts[kName].codes.size() == items && among.numbers[1].size() == items,
         "a column has a row for each document, or for each item");
  expect(alone.verdicts.back() == among.verdicts.back() && texts_of(alone) == texts_of(among) &&
             numbers_of(alone) == numbers_of(among),
         "a document's rows do not depend on its neighbours");

#ifdef FEEDLINE_EXPAT
  if (alone.verdicts.back() == xml::Verdict::kUnusual) return;
  const Oracle oracle({reinterpret_cast<const char*>(document.data()), document.size()});
  expect(oracle.is_well_formed, "a document that is taken is well formed");
  expect(oracle.texts == texts_of(alone), "the texts are those that Expat finds");
#endif
}

}  // namespace feedline
