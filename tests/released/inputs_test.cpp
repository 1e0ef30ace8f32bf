// core/, models/, hardware/, workloads/ and calibration/, as a user of moesim 0.1.0 calls them.
#include <gtest/gtest.h>

#include <cmath>

#include "headers.hpp"

namespace user {

using namespace moesim;

struct Rack {
  int nodes = 1;
  std::optional<double> kw;
};

void describe(Fields& fields, Rack& rack) {
  fields.integer({"nodes", "How many"}, rack.nodes, {1, 8});
  fields.number({"kw", "Its power"}, rack.kw);
}

TEST(ReleasedCore, DescribesAUsersStruct) {
  const auto rack = from_json_text<Rack>(to_json_text(Rack{4, 40}));
  EXPECT_EQ(rack.nodes, 4);
  EXPECT_EQ(rack.kw, 40);
  EXPECT_THROW(from_json_text<Rack>(R"({"nodes": 9})"), InputError);
}

TEST(ReleasedCore, UnitsStatisticsAndText) {
  EXPECT_EQ(to_clock(gigabytes(1) / gb_per_s(4)), std::chrono::milliseconds{250});
  EXPECT_EQ(quantile({1, 2, 4}, 0.75), 3);
  Distribution values;
  for (const double value : {1, 2, 6}) values.add(value);
  EXPECT_EQ(values.summary().mean, 3);
  EXPECT_NE(Seed(1).stream("a")(), Seed(1).stream("b")());
  EXPECT_EQ(csv_row({"a,b", "c"}), "\"a,b\",c\n");
  EXPECT_EQ(shell_word("a b"), "'a b'");
  EXPECT_EQ(folded("Request tokens"), folded("request_tokens"));

  std::vector<std::size_t> squares(3);
  for_each_index(squares.size(), [&](std::size_t i) { squares[i] = i * i; });
  EXPECT_EQ(squares, (std::vector<std::size_t>{0, 1, 4}));
}

TEST(ReleasedModels, ShapesAndSizes) {
  auto model = model_catalog().load<Model>("mixtral-8x7b");
  EXPECT_EQ(model.moe_layers(), 32);
  EXPECT_EQ(count_parameters(model).per_expert, std::int64_t{3} * 4096 * 14336);
  const Bytes layer_kv{2 * 8 * 128 * 2};  // K and V of 8 heads, in 16 bits
  EXPECT_EQ(kv_bytes_per_token(model, 1), layer_kv);
  EXPECT_EQ(decode_shape(model, 2).kv_heads, 4);
  EXPECT_EQ(attention_projections(model, Reach::kFull, 1).front().inputs, 4096);
  EXPECT_EQ(weight_dtype(with_weight_dtype(model, Dtype::kFp8)), Dtype::kFp8);

  model.attention.window = 1024;
  model.layers[0] = Layer{Reach::kSliding, true};
  EXPECT_EQ(model.layers_with(Reach::kSliding), 1);
  EXPECT_EQ(name_of(kReaches, model.layers[0].reach), "sliding");
  EXPECT_EQ(cache_sizes(model, Dtype::kBf16).per_token_beyond_window, layer_kv * 31);
}

TEST(ReleasedModels, RouterHealth) {
  HealthMeter meter(4);
  meter.add(std::vector<double>(4), std::vector<ExpertId>{0, 1});
  EXPECT_NEAR(meter.measures().entropy, std::log(4), 1e-9);  // equal logits
}

TEST(ReleasedHardware, TopologyTimesAndCost) {
  const Cluster cluster{node_catalog().load<Node>("hgx-h100"), 2,
                        fabric_catalog().load<Fabric>("ib-ndr")};
  const Topology topology({cluster});
  EXPECT_EQ(topology.gpus(), 16);
  EXPECT_EQ(topology.tier(0, 7), Tier::kNvlink);
  EXPECT_EQ(topology.node_of(8), 1);

  const Gpu& gpu = cluster.node.gpu;
  const Profile profile = default_profile(gpu, "vllm");
  Warnings warnings;
  const Matrix matrix{8192, 8192};
  EXPECT_GT(GemmTimer(gpu, profile, matrix, warnings)(4096),
            Flops{2 * 4096 * matrix.parameters()} / gpu.peak(Dtype::kBf16));
  EXPECT_LT(Collectives(topology, profile, {0, 1}).all_reduce(gigabytes(1)),
            Collectives(topology, profile, {0, 8}).all_reduce(gigabytes(1)));

  Gpu successor = gpu;
  successor.name = "successor";
  successor.kin = "h200";
  EXPECT_EQ(default_profile(successor, "vllm").gpu, "h200");

  const Cost rented = estimate_cost({.rent_usd_per_gpu_hour = 2}, {{cluster, 16, 1}}, Bytes{}, 0);
  EXPECT_NEAR(rented.usd_per_hour, 32, 1e-9);
}

TEST(ReleasedWorkloads, GeneratesRequests) {
  Workload workload;
  workload.rate_per_s = 10;
  workload.requests = 5;
  workload.input_tokens = Length::fixed(100);
  const std::unique_ptr<RequestSource> source = open_workload(workload, Seed(1));
  int tokens = 0;
  while (const std::optional<Request> request = source->next()) tokens += request->input_tokens;
  EXPECT_EQ(tokens, 500);
  EXPECT_EQ(DateParser(DateOrder{}).parse("1970-01-01 00:01:00"), std::chrono::minutes{1});
}

TEST(ReleasedCalibration, FitsAndValidates) {
  const Residuals residuals = [](const std::vector<double>& x) {
    return std::vector{x[0] - 2, x[0] - 4};
  };
  EXPECT_NEAR(least_squares(residuals, {1}, {{0, 10}})[0], 3, 1e-2);
  EXPECT_EQ(gpu_name_of("NVIDIA H100 80GB HBM3"), "h100");
  EXPECT_EQ(kReleases[release_of(Engine::kSglang, "0.4.6")].name, "sglang-0.4");

  const Scenario scenario = resolve(parse_scenario(R"({"model": "llama-3.1-8b",
    "cluster": {"node": "hgx-h100"}, "workload": {"concurrency": 4, "requests": 8}})"));
  MeasuredRun run{.id = "half as fast", .scenario = scenario};
  run.measured[kTpotMean] = 2 * simulate(scenario).latency_ms.tpot.mean;
  const Validation validation = validate({run});
  EXPECT_NEAR(validation.rows.at(0).error(kTpotMean).value_or(0), -0.5, 1e-6);
  EXPECT_NE(validation_json(validation).find(run.id), std::string::npos);
}

}  // namespace user
