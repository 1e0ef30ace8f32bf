#include "core/fields.hpp"

#include <array>

#include "core/catalog.hpp"
#include "tests/support/files.hpp"

namespace moesim {
namespace {

using testing::HasSubstr;

struct Wheel {
  double inches = 0;
};

struct Cart {
  int seats = 2;
  bool red = false;
  std::optional<double> price;
  Path manual;
  Wheel spare;
  std::vector<Wheel> wheels;
};

void describe(Fields& fields, Wheel& wheel) {
  fields.number(required("inches", "Across"), wheel.inches, kPositive);
}

void describe(Fields& fields, Cart& cart) {
  constexpr std::array<Choice<bool>, 2> kPaints{{{"red", "Fast", true}, {"grey", "Slow", false}}};
  fields.integer({"seats", "How many"}, cart.seats, {1, 9});
  fields.choice({"paint", "Colour"}, cart.red, kPaints);
  fields.number({"price", "If for sale"}, cart.price);
  fields.path({"manual", "A file"}, cart.manual);
  fields.object({"spare", "A wheel"}, cart.spare, short_for("inches"));
  fields.list({"wheels", "The others"}, cart.wheels);
}

std::string cart_error(std::string_view text) {
  return input_error([&] { from_json_text<Cart>(text, {"cart.json"}); });
}

TEST(FieldList, ReadsWhatIsGivenAndKeepsDefaults) {
  const auto cart = from_json_text<Cart>(
      "\xEF\xBB\xBF"
      R"({ // a comment
      "seats": null, "paint": "red", "manual": "m.txt", "spare": 14, "wheels": [{"inches": 16}]})",
      {"/shed/cart.json"});
  EXPECT_EQ(cart.seats, 2);
  EXPECT_TRUE(cart.red);
  EXPECT_FALSE(cart.price);
  EXPECT_EQ(cart.manual, "/shed/m.txt");
  EXPECT_EQ(cart.spare.inches, 14);
  EXPECT_EQ(cart.wheels.at(0).inches, 16);
  EXPECT_EQ(to_json_text(from_json_text<Cart>(to_json_text(cart))), to_json_text(cart));
}

TEST(FieldList, ErrorsNameTheFileTheKeyAndTheFix) {
  EXPECT_THAT(cart_error(R"({"seat": 1})"),
              HasSubstr("cart.json: seat: unknown key; did you mean \"seats\""));
  EXPECT_THAT(cart_error(R"({"seats": 10})"), HasSubstr("at most 9, not 10"));
  EXPECT_THAT(cart_error(R"({"seats": 1.5})"), HasSubstr("a whole number"));
  EXPECT_THAT(cart_error(R"({"seats": "2"})"), HasSubstr("without quotes"));
  EXPECT_THAT(cart_error(R"({"paint": "blue"})"), HasSubstr("\"grey\": Slow"));
  EXPECT_THAT(cart_error(R"({"wheels": [{"inches": 1}, {"inches": 0}]})"),
              HasSubstr("wheels[1].inches: must be more than 0"));
  EXPECT_THAT(cart_error(R"({"spare": {"inchs": 1}})"), HasSubstr("where you wrote spare.inchs"));
  EXPECT_THAT(cart_error("[]"), HasSubstr("an object"));
}

TEST(JsonText, BadSyntaxRepeatedKeysAndAbsurdValuesAreRefused) {
  EXPECT_THAT(cart_error("{\n\"seats\": 1,\n}"), HasSubstr("line 3"));
  EXPECT_THAT(cart_error(R"({"seats": 1, "seats": 2})"), HasSubstr("appears twice"));
  EXPECT_THAT(cart_error(R"({"price": 1e999})"), HasSubstr("overflow"));
  EXPECT_THAT(cart_error(std::string(100'000, '[')), HasSubstr("nested"));
}

Cart cart_with(const std::vector<std::string_view>& assignments) {
  Cart cart;
  read_fields_text(R"({"seats": 4, "wheels": [{"inches": 1}]})", {},
                   [&](Fields& fields) { describe(fields, cart); },
                   [&](Json& document, Place& /*place*/) {
                     for (const std::string_view assignment : assignments)
                       set_key(document, assignment);
                   });
  return cart;
}

TEST(JsonText, AssignmentsReachIntoObjectsAndLists) {
  const Cart cart = cart_with({"paint=red", "spare.inches=5", "wheels.0.inches=6", "seats=null"});
  EXPECT_TRUE(cart.red);
  EXPECT_EQ(cart.spare.inches, 5);
  EXPECT_EQ(cart.wheels.at(0).inches, 6);
  EXPECT_EQ(cart.seats, 2);
  EXPECT_THAT(input_error([] { cart_with({"wheels.1.inches=6"}); }), HasSubstr("list of 1"));
  EXPECT_THAT(input_error([] { cart_with({"seats"}); }), HasSubstr("key.path=value"));
}

TEST(Catalogs, AFileMayChangeAnEntryButNotItself) {
  const ScratchFolder folder;
  const std::array<EmbeddedFile, 1> entries{{{"bus", R"({"seats": 9, "price": 100})"}}};
  const Catalog carts("cart", entries);
  const auto cart =
      carts.load<Cart>(folder.write("a.json", R"({"base": "bus", "price": 5})").string());
  EXPECT_EQ(cart.seats, 9);
  EXPECT_EQ(cart.price, 5);
  const Path loop = folder.write("loop.json", R"({"base": "loop.json"})");
  EXPECT_THAT(input_error([&] { carts.load<Cart>(loop.string()); }), HasSubstr("loop.json"));
  EXPECT_THAT(input_error([&] { carts.load<Cart>("buss"); }), HasSubstr("did you mean \"bus\""));
}

TEST(OutputFiles, AppearWholeOrNotAtAll) {
  const ScratchFolder folder;
  const Path file = folder.path() / "new" / "result.txt";
  write_file(file, "old");
  OutputFile(file).write("never committed");
  EXPECT_EQ(read_file(file), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(file.parent_path()), {}), 1);
  EXPECT_THAT(input_error([&] { write_file(file / "below", ""); }), HasSubstr("cannot be written"));
  EXPECT_THAT(input_error([&] { read_file(folder.path()); }), HasSubstr("is a folder"));
}

}  // namespace
}  // namespace moesim
