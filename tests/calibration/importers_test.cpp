#include <fmt/core.h>

#include <set>

#include "calibration/importers/measurements.hpp"
#include "tests/support/files.hpp"

namespace moesim {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Importing : public testing::Test {
 protected:
  Measurements read(std::string_view name, std::string_view text) {
    return read_measurements({folder.write(name, text)}, warnings);
  }

  ScratchFolder folder;
  Warnings warnings;
};

// Two hosts with a GPU each, as a launcher that tags lines would save it.
std::string two_host_log(std::string_view tag) {
  std::string text;
  for (const std::string_view line :
       {"# Collective test starting: all_gather_perf",
        "#  Rank  0 Group  0 Pid 1 on left device  0 [0000:1b:00] NVIDIA H200",
        "#  Rank  1 Group  0 Pid 2 on right device  0 [0000:1b:00] NVIDIA H200",
        "left:1:1 [0] NCCL INFO Channel 00 : 0 1",
        "#  size count type redop root time algbw busbw #wrong time algbw busbw #wrong",
        "0 0 float none -1 9.5 0.00 0.00 0 9.5 0.00 0.00 0",
        "1000000 125000 float none -1 50.0 20.00 10.00 0 49.0 20.41 10.20 0",
        "2000000 250000 float none -1 80.0 25.00 12.50 N/A 79.0 25.32 12.66 N/A",
        "# Avg bus bandwidth : 11.3"}) {
    text += fmt::format("{}{}\n", tag, line);
  }
  return text;
}

TEST_F(Importing, NcclLogsWithAnyLaunchersTags) {
  for (const std::string_view tag : {"", "[1,0]<stdout>:", "3: "}) {
    const auto samples = read("log.txt", two_host_log(tag)).collectives;
    ASSERT_EQ(samples.size(), 2) << tag;
    EXPECT_EQ(samples[1].key, (CollectiveKey{Collective::kAllGather, Transport::kInfiniband}));
    EXPECT_EQ(samples[1].gpu, "h200");
    EXPECT_EQ(samples[1].nodes, 2);
    EXPECT_EQ(samples[1].size, 2e6);
    EXPECT_DOUBLE_EQ(in_us(samples[1].time), 80);
  }
  EXPECT_THAT(warnings, IsEmpty());
}

std::string log_with(std::string_view plain, std::string_view written) {
  std::string log = two_host_log("");
  for (auto at = log.find(plain); at != log.npos; at = log.find(plain, at + written.size()))
    log.replace(at, plain.size(), written);
  return log;
}

TEST_F(Importing, NcclLogsFromATerminalOrAWebPage) {
  for (const std::string& log :
       {log_with(" ", "\u00A0"), log_with("size", "\x1B[1;32msize\x1B[0m"),
        log_with("#", "\x1B[2m#\x1B(B\x1B[m"), log_with("#  size", "#size")}) {
    const auto samples = read("log.txt", log).collectives;
    ASSERT_EQ(samples.size(), 2) << log;
    EXPECT_EQ(samples[1].gpu, "h200");
    EXPECT_DOUBLE_EQ(in_us(samples[1].time), 80);
  }
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(Importing, RowsAndFilesThatGiveNothingAreWarnedOf) {
  EXPECT_EQ(read("log.txt", log_with("80.0", "80,0")).collectives.size(), 1);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("1 rows are left out")));
  warnings.clear();
  read("log.txt", log_with("#  size", "size"));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("2 rows are left out"), HasSubstr("no measurement")));
  warnings.clear();
  read("gemm.csv", "gpu,backend,dtype,n,k,m,time_us\n");
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("no measurement")));
}

TEST_F(Importing, ALogCutAnywhereGivesOnlyWholeRowsAndAWarning) {
  const std::string log = two_host_log("");
  for (std::size_t length = log.find("2000000"); length < log.find("# Avg"); ++length) {
    warnings.clear();
    const auto samples = read("cut.txt", log.substr(0, length)).collectives;
    ASSERT_FALSE(samples.empty());
    EXPECT_DOUBLE_EQ(in_us(samples.back().time), samples.size() == 1 ? 50 : 80);
    EXPECT_THAT(warnings, ElementsAre(HasSubstr("cut off")));
  }
}

TEST_F(Importing, AnOldLogsBandwidthsTellItsOperationAndRanks) {
  // An all-reduce of 16 ranks has busbw = algbw x 2 x 15 / 16.
  const auto samples =
      read("old.txt",
           "# size count type redop time algbw busbw error time algbw busbw error\n"
           "8000000 2000000 float sum 100 80.00 150.00 0 100 80.00 150.00 0\n"
           "# Avg bus bandwidth : 150\n")
          .collectives;
  ASSERT_EQ(samples.size(), 1);
  EXPECT_EQ(samples[0].key.operation, Collective::kAllReduce);
  EXPECT_EQ(samples[0].gpus, 16);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("imply 16 GPUs")));
}

TEST_F(Importing, RealNcclLogs) {
  SKIP_WITHOUT_DATA();
  struct Expected {
    const char* file;
    int rows, operations, gpus, nodes;
    Transport transport;
  };
  for (const Expected& log : std::initializer_list<Expected>{
           {"a100_2x8_efa_allreduce_old_format_info.txt", 30, 1, 16, 2, Transport::kEfa},
           {"a100_2x8_ib_allreduce_old_format_no_ranks.txt", 30, 1, 16, 2, Transport::kInfiniband},
           {"h100_10x8_v2.17.8_five_tests.txt", 50, 5, 80, 10, Transport::kInfiniband},
           {"h100_1x8_v2.17.8_five_tests.txt", 50, 5, 8, 1, Transport::kNvlink}}) {
    SCOPED_TRACE(log.file);
    const auto samples =
        read_measurements({data_path("nccl-tests") / log.file}, warnings).collectives;
    std::set<Collective> operations;
    for (const CollectiveSample& sample : samples) {
      operations.insert(sample.key.operation);
      ASSERT_EQ(std::tie(sample.gpus, sample.nodes, sample.key.transport),
                std::tie(log.gpus, log.nodes, log.transport));
    }
    EXPECT_EQ(samples.size(), log.rows);
    EXPECT_EQ(operations.size(), log.operations);
  }
}

constexpr std::string_view kGemmHeader = "gpu,backend,dtype,n,k,m,time_us,flag\n";

TEST_F(Importing, FlaggedAndCutRowsAreLeftOutAndSaidToBe) {
  const Measurements read_back =
      read("gemm.csv", fmt::format("{}H100,vllm,bf16,64,32,8,5.5,\n"
                                   "H100,vllm,bf16,64,32,9,0.1,too_fast\n"
                                   "H100,vllm,bf16,64,3",
                                   kGemmHeader));
  ASSERT_EQ(read_back.kernels.size(), 1);
  EXPECT_EQ(read_back.kernels[0].load.useful.value, 2 * 64 * 32 * 8);
  EXPECT_EQ(read_back.unused_rows.at("flagged in their table"), 1);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("cut off")));
}

TEST_F(Importing, BadFilesNameThePlace) {
  const auto error_of = [&](const std::string& text) {
    return input_error([&] { read("bad.csv", text); });
  };
  EXPECT_THAT(error_of(fmt::format("{}H100,vllm,bf16,64,32,8,-1,\n", kGemmHeader)),
              HasSubstr("time_us"));
  EXPECT_THAT(error_of(fmt::format("{}H100,vllm,fp6,64,32,8,1,\n", kGemmHeader)),
              HasSubstr("must be one of fp16, bf16"));
  EXPECT_THAT(error_of("a,b\n1,2\n"), HasSubstr("an nccl-tests log"));
  EXPECT_THAT(error_of("name,value,unit\nformat,2,\n"), HasSubstr("newer"));
}

constexpr std::string_view kFusedHeader =
    "gpu,backend,dtype,hidden,inter,experts,topk,ep,routing,tokens_per_rank,time_us\n";

TEST_F(Importing, AFusedLayersWorkFollowsFromItsRouting) {
  const auto rows = [&](std::string_view routing, int tokens) {
    const std::string row = fmt::format("B200,x,bf16,1000,500,64,2,8,{},{},9\n", routing, tokens);
    return read("fused.csv", std::string(kFusedHeader) + row).kernels.at(0).load;
  };
  constexpr double kExpert = 3e6;  // bytes, and FLOPs a row
  EXPECT_EQ(rows("balanced", 1).streamed.value, 2 * kExpert);
  EXPECT_EQ(rows("balanced", 100).streamed.value, 8 * kExpert);
  EXPECT_EQ(rows("balanced", 100).useful.value, 200 * kExpert);
  // The busiest of 8 ranks has more than its share, and far from all.
  EXPECT_THAT(rows("pl1.01", 100).useful.value / (200 * kExpert),
              testing::AllOf(testing::Gt(1.3), testing::Lt(2.5)));
  EXPECT_THAT(input_error([&] { rows("zipf", 1); }), HasSubstr("must be balanced"));
}

TEST_F(Importing, ASparseBlockNamesTheGemmsAndTheIndexerThatItIncludes) {
  const std::string header =
      "gpu,backend,kind,model,phase,gemm_dtype,kv_dtype,heads,batch,new_tokens,past_tokens,time_"
      "us\n";
  const KernelSample block =
      read("blocks.csv", header + "B200,vllm,dsa,V3.2,decode,bf16,fp8,16,4,1,9999,80\n")
          .kernels.at(0);
  EXPECT_EQ(title(block.key), "fp8 dsa_decode");
  EXPECT_EQ(block.load.streamed.value, 4 * 2048 * 576);
  EXPECT_EQ(block.included.front().load.streamed.value, 2 * 7168 * (1536 + 576));
  EXPECT_EQ(block.included.back().load.useful.value, 2.0 * 4 * 10'000 * 64 * 128);
  EXPECT_THAT(input_error([&] {
                read("blocks.csv", header + "B200,vllm,dsa,V9,decode,bf16,fp8,16,4,1,9,80\n");
              }),
              HasSubstr("must be one of V3.2"));
}

TEST_F(Importing, RecurrencesAndHyperConnections) {
  const KernelSample state =
      read("linear.csv",
           "gpu,backend,kind,phase,part,key_heads,value_heads,key_dim,value_dim,batch,seq,time_us\n"
           "H100,vllm,gdn,decode,state,2,8,128,128,4,1,5\n")
          .kernels.at(0);
  EXPECT_EQ(title(state.key), "bf16 gdn_decode");
  EXPECT_EQ(state.load.streamed.value, 2 * 4 * (8 * 128 * 128 * 4 + 12 * 128 * 3 * 2));
  const KernelSample mix =
      read("hyper.csv",
           "gpu,backend,part,hidden,streams,sites,tokens,time_us\nH100,vllm,pre,4096,4,2,16,9\n")
          .kernels.at(0);
  EXPECT_DOUBLE_EQ(in_us(mix.time), 4.5);
}

TEST_F(Importing, ATwoSidedDispatchIncludesItsPreparation) {
  const auto samples =
      read("exchange.csv",
           "gpu,backend,mode,network,ep,hidden,experts,topk,phase,dtype,tokens_per_rank,time_us\n"
           "GB200,trtllm,two_sided,nvlink,16,7168,256,8,prepare,none,4,7\n"
           "GB200,trtllm,two_sided,nvlink,16,7168,256,8,dispatch,nvfp4,4,20\n")
          .collectives;
  ASSERT_EQ(samples.size(), 1);
  EXPECT_EQ(samples[0].nodes, 1);
  EXPECT_DOUBLE_EQ(in_us(samples[0].time), 27);
  EXPECT_EQ(samples[0].message.value, 7168 / 2 + 7168 / 16);
}

TEST_F(Importing, TheTraysOfARackAreOneNode) {
  const auto samples = read("collectives.csv",
                            "gpu,backend,op,gpus,nodes,network,bytes,time_us\n"
                            "GB200,nccl,all_reduce,64,16,nvlink,1024,9\n"
                            "GB200,nccl,all_reduce,144,36,nvlink+rdma,1024,9\n"
                            "L40S,sglang-graph,all_reduce,8,1,pcie,1024,9\n")
                           .collectives;
  EXPECT_EQ(title(samples.at(0).key), "all_reduce over nvlink");
  EXPECT_EQ(samples.at(1).nodes, 2);
  EXPECT_EQ(title(samples.at(2).key), "all_reduce over pcie");
}

TEST_F(Importing, GpusGetTheirCatalogNames) {
  EXPECT_EQ(gpu_name_of("NVIDIA H100 80GB HBM3"), "h100");
  EXPECT_EQ(gpu_name_of("NVIDIA H100 NVL"), "h100-nvl");
  EXPECT_EQ(gpu_name_of("NVIDIA A100 80GB PCIe"), "a100-pcie");
  EXPECT_EQ(gpu_name_of("NVIDIA L40S"), "l40s");
  EXPECT_EQ(gpu_name_of("NVIDIA RTX PRO 6000 Blackwell Server Edition"), "rtx-pro-6000");
  EXPECT_EQ(gpu_name_of("AMD Instinct MI355X"), "mi355x");
}

}  // namespace
}  // namespace moesim
