#include <cmath>
#include <nlohmann/json.hpp>

#include "core/fields.hpp"

namespace moesim {
namespace {

// 3, not 3.0.
Json plain_number(double value) {
  const bool whole = value == std::floor(value) && std::abs(value) < 0x1p53;
  return whole ? Json(static_cast<std::int64_t>(value)) : Json(value);
}

class Writer final : public Fields {
 public:
  explicit Writer(Json& output) : output_(output) {}

  void number(Key key, double& value, Range /*range*/) override { at(key) = plain_number(value); }
  void integer(Key key, std::int64_t& value, Range /*range*/) override { at(key) = value; }
  void flag(Key key, bool& value) override { at(key) = value; }
  void text(Key key, std::string& value) override { at(key) = value; }
  void texts(Key key, std::vector<std::string>& values) override { at(key) = values; }

  void integer_or(Key key, int& value, Range /*range*/, std::string_view word,
                  int meaning) override {
    at(key) = value == meaning ? Json(word) : Json(value);
  }

  void path(Key key, Path& value) override {
    if (!value.empty()) at(key) = value.string();
  }

  void numbers(Key key, std::vector<double>& values, Range /*range*/) override {
    Json& list = at(key) = Json::array();
    for (const double value : values) list.push_back(plain_number(value));
  }

  void group(Key key, const Body& body, const Expand& /*expand*/) override {
    at(key) = write_fields(body);
  }

  void choose(Key key, std::size_t& index, std::span<const Label> labels) override {
    at(key) = labels[index].name;
  }

  std::size_t items(Key key, std::size_t held, const ItemBody& body) override {
    Json& list = at(key) = Json::array();
    for (std::size_t i = 0; i < held; ++i) {
      list.push_back(write_fields([&](Fields& fields) { body(fields, i); }));
    }
    return held;
  }

  bool present(std::string_view /*name*/, bool held) override { return held; }

 private:
  Json& at(Key key) { return output_[std::string(key.name)]; }

  Json& output_;
};

}  // namespace

Json write_fields(const Fields::Body& body) {
  Json output = Json::object();
  Writer writer(output);
  body(writer);
  return output;
}

std::string fields_text(const Fields::Body& body) { return json_text(write_fields(body)); }

}  // namespace moesim
