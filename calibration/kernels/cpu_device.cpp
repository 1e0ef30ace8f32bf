#include <cblas.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <ctime>

#include "calibration/kernels/block_formats.hpp"
#include "calibration/kernels/device.hpp"

namespace moesim::kernels {
namespace {

double system_figure(int name) { return static_cast<double>(std::max(0L, sysconf(name))); }

// Unlike the wall clock, this leaves out the time given to other programs.
Seconds thread_time() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

DeviceInfo cpu_info() {
  constexpr Bytes kAssumedL2 = mebibytes(1);  // where the system does not say
  const Bytes l2{system_figure(_SC_LEVEL2_CACHE_SIZE)};
  return {.name = "cpu",
          .versions = {{"openblas", openblas_get_config()}},
          .memory = Bytes{system_figure(_SC_PHYS_PAGES) * system_figure(_SC_PAGESIZE)},
          .l2_cache = l2.value > 0 ? l2 : kAssumedL2};
}

// Values are stored as on a GPU, and widened to float a panel at a time for OpenBLAS.
class CpuDevice : public Device {
 public:
  // One thread, as the portable kernels have: times then hold on a busy machine too.
  CpuDevice() { openblas_set_num_threads(1); }

  const DeviceInfo& info() const override { return info_; }

  // Linux grants more memory than it has, so this keeps to half of it.
  Memory allocate(std::size_t bytes) override {
    const std::size_t size = (bytes / 256 + 1) * 256;
    const bool fits = static_cast<double>(*held_ + size) <= info_.memory.value / 2;
    void* memory = fits ? std::aligned_alloc(256, size) : nullptr;
    if (memory == nullptr) throw CannotMeasure("it needs more memory than the machine can spare");
    *held_ += size;
    return {memory, [held = held_, size](void* given) {
              *held -= size;
              std::free(given);
            }};
  }

  void transfer(void* to, const void* from, std::size_t bytes) override {
    if (bytes > 0) std::memcpy(to, from, bytes);
  }
  void poison(void* memory, std::size_t bytes) override { std::memset(memory, 0xFF, bytes); }

  void run(const Kernel& kernel) override {
    std::visit([this](const auto& call) { execute(call); }, kernel);
  }

  std::vector<Seconds> time(const Kernels& kernels, int repeats, Launch /*launch*/) override {
    std::vector<Seconds> times;
    for (int repeat = -1; repeat < repeats; ++repeat) {
      const Seconds start = thread_time();
      for (const Kernel& kernel : kernels) run(kernel);
      if (repeat >= 0) times.push_back(thread_time() - start);
    }
    return times;
  }

 private:
  template <class Portable>
  void execute(const Portable& call) {
    const std::int64_t jobs = call.jobs();
    if (jobs > INT32_MAX) throw CannotMeasure("it has too many values for one kernel");
    for (int job = 0; job < jobs; ++job) call(job, Solo{});
  }

  void execute(const Copy& copy) {
    transfer(copy.output.data, copy.input.data, copy.input.bytes());
  }

  void execute(const ExpertGemm& /*call*/) {
    invariant_broken("a CPU multiplies expert by expert");
  }

  static void append(const Tensor& tensor, std::vector<float>& values) {
    const std::size_t start = values.size();
    values.resize(start + static_cast<std::size_t>(tensor.rows) * tensor.columns);
    for (int row = 0; row < tensor.rows; ++row) {
      widen(tensor.row(row), tensor.format, tensor.columns,
            &values[start + static_cast<std::size_t>(row) * tensor.columns]);
    }
  }

  static const float* widened(const Tensor& tensor, std::vector<float>& values) {
    values.clear();
    append(tensor, values);
    return values.data();
  }

  void execute(const Gemm& gemm) {
    constexpr int kPanelRows = 128;
    const int m = gemm.output.rows;
    const int n = gemm.output.columns;
    const int k = gemm.input.columns;
    const bool direct = gemm.output.format == Format::kFloat;
    product_.resize(static_cast<std::size_t>(m) * n);
    float* out = direct ? gemm.output.floats(0) : product_.data();
    const float* input = widened(gemm.input, left_);
    for (int first = 0; first < n; first += kPanelRows) {
      const Tensor panel = gemm.weights.slice(first, least(kPanelRows, n - first));
      cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, m, panel.rows, k, gemm.scale, input, k,
                  widened(panel, right_), k, 0, out + first, n);
    }
    for (std::size_t i = 0; !direct && i < product_.size(); ++i) {
      write(gemm.output.data + 2 * i, static_cast<std::uint16_t>(to_bf16(out[i])));
    }
  }

  void execute(const BlockGemm& gemm) {
    const auto floats = [&](const Tensor& operand, std::vector<float>& values) {
      values = block_values(gemm.format, operand.data, static_cast<int>(operand.bytes()));
      return Tensor{reinterpret_cast<char*>(values.data()), Format::kFloat, operand.rows,
                    gemm.depth()};
    };
    const auto scale = [&](const void* scales) {
      return first_scale(gemm.format, static_cast<const char*>(scales));
    };
    std::vector<float> input;
    std::vector<float> weights;
    execute(Gemm{floats(gemm.input, input), floats(gemm.weights, weights), gemm.output,
                 gemm.scale * scale(gemm.input_scales) * scale(gemm.weight_scales)});
  }

  void execute(const PagedAttention& attention) {
    for (int request = 0; request < attention.requests; ++request) {
      for (int kv_head = 0; kv_head < attention.kv_heads; ++kv_head) {
        for (int split = 0; split < attention.splits(); ++split) {
          attend(attention, request, kv_head, split);
        }
      }
    }
  }

  void attend(const PagedAttention& call, int request, int kv_head, int split) {
    constexpr int kPage = PagedAttention::kPageTokens;
    const int first_page = split * call.split_pages;
    const int keys = least(call.split_pages * kPage, call.length - first_page * kPage);
    const auto cached = [&](const Tensor& cache) {
      right_.clear();
      for (int page = first_page; page < first_page + pieces(keys, kPage); ++page) {
        append(cache.slice(call.first_row(request, kv_head, page), kPage), right_);
      }
      return right_.data();
    };
    const int size = call.queries.columns;
    const int group = call.group();
    const int first = request * call.heads + kv_head * group;
    product_.resize(static_cast<std::size_t>(group) * keys);
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, group, keys, size, call.scale(),
                widened(call.queries.slice(first, group), left_), size, cached(call.keys), size, 0,
                product_.data(), keys);
    for (int head = 0; head < group; ++head) {
      float* scores = &product_[static_cast<std::size_t>(head) * keys];
      const float log_sum = log_sum_exp(scores, keys, 1, Solo{});
      for (int key = 0; key < keys; ++key) scores[key] = expf(scores[key] - log_sum);
      call.log_sums[(first + head) * call.splits() + split] = log_sum;
    }
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, group, size, keys, 1, product_.data(),
                keys, cached(call.values), size, 0,
                call.partial.floats(first * call.splits() + split), call.splits() * size);
  }

  DeviceInfo info_ = cpu_info();
  std::shared_ptr<std::size_t> held_ = std::make_shared<std::size_t>(0);
  std::vector<float> left_, right_, product_;
};

}  // namespace

void widen(const char* from, Format format, int count, float* to) {
  static const auto fp8_values = [] {
    std::array<float, 256> values{};
    for (std::uint32_t code = 0; code < values.size(); ++code) values[code] = from_fp8(code);
    return values;
  }();
  if (format == Format::kFloat) {
    std::memcpy(to, from, sizeof(float) * count);
  } else if (format == Format::kFp8) {
    for (int i = 0; i < count; ++i) to[i] = fp8_values[static_cast<unsigned char>(from[i])];
  } else {
    for (int i = 0; i < count; ++i) to[i] = from_bf16(read<std::uint16_t>(from + 2 * i));
  }
}

std::unique_ptr<Device> open_cpu() { return std::make_unique<CpuDevice>(); }

}  // namespace moesim::kernels
