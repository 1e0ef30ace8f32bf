#include "reports/references.hpp"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <set>
#include <valijson/adapters/nlohmann_json_adapter.hpp>
#include <valijson/schema_parser.hpp>
#include <valijson/validator.hpp>

#include "sim/scenario/scenario.hpp"
#include "tests/support/files.hpp"

namespace moesim {
namespace {

class ScenarioSchema : public testing::Test {
 protected:
  using Pointer = Json::json_pointer;
  using Adapter = valijson::adapters::NlohmannJsonAdapter;

  ScenarioSchema() {
    const nlohmann::json plain = schema_;
    valijson::SchemaParser().populateSchema(Adapter(plain), compiled_);
    for (const auto& entry :
         std::filesystem::recursive_directory_iterator(source_path("scenarios"))) {
      if (entry.path().extension() == ".json" && entry.path().stem().extension() != ".schema")
        examples_.push_back(entry);
    }
    std::ranges::sort(examples_);
  }

  bool valid(const nlohmann::json& document) const {
    return valijson::Validator().validate(compiled_, Adapter(document), nullptr);
  }

  // The scenario as the parser understood it, or its complaint.
  static std::string parsed(const Json& document, const Path& file) {
    try {
      return to_json_text(from_json<Scenario>(document, Place{file}));
    } catch (const InputError& error) {
      return std::string("refused: ") + error.what();
    }
  }

  // Calls `check` once for each kind of object in the examples, as they are with defaults filled
  // in.
  using Check = std::function<void(const Json& document, const Path& file, const Pointer& at,
                                   const Json& schema)>;
  void for_each_object(const Check& check) {
    std::set<const Json*> seen;
    for (const Path& file : examples_) {
      const Json document = Json::parse(to_json_text(load_scenario(file)));
      const std::function<void(const Pointer&, const Json&)> visit = [&](const Pointer& at,
                                                                         const Json& given) {
        const Json& schema =
            given.contains("allOf")
                ? schema_.at(Pointer(given["allOf"][0]["$ref"].get<std::string>().substr(1)))
                : given;
        const Json& value = document[at];
        if (value.is_array() && !value.empty()) visit(at / 0, schema.at("items"));
        if (!value.is_object()) return;
        if (seen.insert(&schema).second) check(document, file, at, schema);
        for (const auto& member : value.items())
          visit(at / member.key(), schema.at("properties").at(member.key()));
      };
      visit(Pointer(), schema_);
    }
    EXPECT_GT(seen.size(), 25);
  }

  Json schema_ = Json::parse(scenario_schema());
  valijson::Schema compiled_;
  std::vector<Path> examples_;
};

TEST_F(ScenarioSchema, TakesEveryExampleAsWrittenAndAsFilledIn) {
  for (const Path& file : examples_) {
    EXPECT_TRUE(valid(read_json(file))) << file;
    EXPECT_TRUE(valid(Json::parse(to_json_text(load_scenario(file))))) << file;
  }
  EXPECT_TRUE(valid(
      Json::parse(to_json_text(resolve(load_scenario(source_path("scenarios/quickstart.json")))))));
  EXPECT_TRUE(valid(parse_json(starting_scenario("schema.json"), "init")));
}

TEST_F(ScenarioSchema, AgreesWithTheParserOnShortFormsAndSlips) {
  const Path file = source_path("scenarios/quickstart.json");
  for (const char* setting :
       {"routing=uniform", "placement=balanced", "placement.policy=map.json",
        "cluster.node.price=1000", "cluster.node.gpu.idle_w=50", "deployment.engine=null",
        R"(capacity={"overflow": "reroute", "attempts": "all"})", "capacity.factor=1.5",
        "workload=null", "deployment.tp=0", "deployment.tp=1.5", "deployment.engine=tgi",
        "slo.p95=1", "seed=one", "workload.input_tokens=-1", "workload.input_tokens=many",
        "capacity.attempts=some", "placement.policy=even"}) {
    const Json document = scenario_document(file, {setting});
    EXPECT_EQ(valid(document), !parsed(document, file).starts_with("refused")) << setting;
  }
}

// The parser lists the keys that it knows when it meets another.
TEST_F(ScenarioSchema, HasEveryKeyThatTheParserKnows) {
  for_each_object([](Json document, const Path& file, const Pointer& at, const Json& schema) {
    document[at]["????????????"] = 1;
    const std::string complaint = parsed(document, file);
    std::istringstream known(complaint.substr(complaint.find(", of: ") + 5));
    for (std::string key; std::getline(known, key, ',');)
      EXPECT_TRUE(schema["properties"].contains(key.substr(1))) << at.to_string() << key;
  });
}

TEST_F(ScenarioSchema, ItsDefaultsAndRangesAreTheParsers) {
  for_each_object([](const Json& example, const Path& file, const Pointer& at, const Json& schema) {
    for (const auto& entry : schema["properties"].items()) {
      const Json& rules = entry.value();
      Json document = example;
      const auto with = [&](const Json& value) {
        document[at][entry.key()] = value;
        return parsed(document, file);
      };
      if (rules.contains("maximum")) {
        EXPECT_THAT(with(2 * rules["maximum"].get<double>() + 1), testing::StartsWith("refused"))
            << entry.key();
      }
      if (!rules.contains("default")) continue;
      const std::string given = with(rules["default"]);
      EXPECT_TRUE(given.starts_with("refused") || given == with(nullptr))
          << at.to_string() << "/" << entry.key() << " does not default to " << rules["default"]
          << "; put its default in its help";
    }
  });
}

TEST(References, TheShippedOnesAreCurrent) {
  const char* fix = "Run scripts/update-references";
  EXPECT_TRUE(read_file(source_path("scenarios/scenario.schema.json")) == scenario_schema()) << fix;
  EXPECT_TRUE(
      read_file(source_path("docs/scenario.md")).ends_with("-->\n\n" + scenario_reference()))
      << fix;
  EXPECT_TRUE(read_file(source_path("docs/result.md")).ends_with("-->\n\n" + result_reference()))
      << fix;
}

}  // namespace
}  // namespace moesim
