#include "core/csv.hpp"

#include <cstdlib>

#include "tests/support/files.hpp"

namespace moesim {
namespace {

using testing::HasSubstr;
using NamedCounts = std::vector<std::pair<std::string, int>>;

NamedCounts read_named_counts(const Path& file) {
  CsvReader table(file, {"name", "token_count"});
  NamedCounts rows;
  while (table.next()) rows.emplace_back(table.text("name"), table.integer("token_count"));
  return rows;
}

TEST(Csv, ReadsATableHoweverItWasSaved) {
  const ScratchFolder folder;
  for (const char* text : {
           "name,token_count\na,374\nb,1200",
           "\xEF\xBB\xBFname,token_count\r\na,374\r\nb,1200\r\n",
           "name,token_count\ra,374\rb,1200\r",
           "Token Count;NAME\n374,0;a\n1 200;b\n",
           "name\tnote\ttoken_count\na\t\t374.0\nb\tx, y\t1.2e3\n",
           "Export, all rows, May\n\n\"name\",token_count\n,\n\"a\", 374\n\nb,\"1,200\",\n",
           "name,token_count,note\na,374,\"two\nlines\"\nname,token_count,note\n# c\nb,1200\n",
       }) {
    EXPECT_EQ(read_named_counts(folder.write("t.csv", text)),
              (NamedCounts{{"a", 374}, {"b", 1200}}))
        << text;
  }
}

TEST(Csv, ReadsGzipAndRefusesACutOffOne) {
  const ScratchFolder folder;
  std::string text = "name,token_count\r\n";
  for (int i = 0; i < 30000; ++i) text += "row," + std::to_string(i) + "\r\n";
  const Path file = folder.write("t.csv", text);
  ASSERT_EQ(std::system(("gzip '" + file.string() + "'").c_str()), 0);
  const Path packed = file.string() + ".gz";
  const NamedCounts rows = read_named_counts(packed);
  ASSERT_EQ(rows.size(), 30000U);
  EXPECT_EQ(rows.back().second, 29999);
  std::filesystem::resize_file(packed, std::filesystem::file_size(packed) / 2);
  EXPECT_THAT(input_error([&] { read_named_counts(packed); }), HasSubstr("cut off"));
}

TEST(Csv, ErrorsNameTheFileLineAndColumn) {
  const ScratchFolder folder;
  const auto error = [&](std::string_view text) {
    return input_error([&] { read_named_counts(folder.write("t.csv", text)); });
  };
  EXPECT_THAT(error("name,token_count\r\n\r\na,nan\r\n"),
              HasSubstr("t.csv: line 3, column \"token_count\": must be a whole number"));
  EXPECT_THAT(error("name,token_count\na,-1\n"), HasSubstr("must be from 0"));
  EXPECT_THAT(error("name,token_count\na,1,200\n"), HasSubstr("more cells"));
  EXPECT_THAT(error("name,token_count\n\"a,1\nb,2\n"), HasSubstr("line 2 opens a quote"));
  EXPECT_THAT(error("name,tokens\na,1\n"), HasSubstr("no column \"token_count\""));
  EXPECT_THAT(error(""), HasSubstr("no header"));
}

TEST(Csv, ACommaIsDecimalOnlyWhereThatIsCertain) {
  const ScratchFolder folder;
  const auto first = [&](std::string_view text) {
    CsvReader table(folder.write("t.csv", text), {"x"});
    table.next();
    return table.number("x");
  };
  EXPECT_EQ(first("x;y\n1,250;a"), 1.25);
  EXPECT_EQ(first("x;y\n1.250,5;a"), 1250.5);
  EXPECT_EQ(first("x,y\n\"1,250.5\",a"), 1250.5);
  EXPECT_THAT(input_error([&] { first("x,y\n\"1,250\",a"); }), HasSubstr("may be 1250 or 1.25"));
}

TEST(Csv, APointGroupsThousandsOnlyWhereThatIsCertain) {
  const ScratchFolder folder;
  CsvReader table(folder.write("t.csv", "x;y\n4.096;a\n2.000;1,5\n2.000;a"), {"x"});
  table.next();
  EXPECT_EQ(table.number("x"), 4.096);
  EXPECT_EQ(table.integer("x"), 4096);
  table.next();
  EXPECT_EQ(table.number("x"), 2000);
  table.next();
  EXPECT_THAT(input_error([&] { table.integer("x"); }), HasSubstr("may be 2 or 2000"));
}

TEST(Csv, WrittenTextStaysText) {
  EXPECT_EQ(csv_row({"a", "-1.5", "=1+1", "say \"hi\", twice", ""}),
            "a,-1.5,'=1+1,\"say \"\"hi\"\", twice\",\n");
}

}  // namespace
}  // namespace moesim
