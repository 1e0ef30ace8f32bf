#include "reports/timeline.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "core/lines.hpp"
#include "reports/wording.hpp"

namespace moesim {

// About 100 MB, which Perfetto opens in seconds.
constexpr std::int64_t kMostTimelineEvents = 1'000'000;
constexpr int kStepsWithoutWindow = 20;
constexpr int kTransferGroup = 1;

// What all GPUs of a stage spend on each layer, and a factor on each rank's time in its experts.
struct LayerShares {
  Seconds attention{};
  Seconds communication{};
  Seconds loading{};
  Seconds waiting{};
  double experts = 1;
};

// The fast fidelity draws a step's time from a sample, and routes its layers only to be drawn here,
// so they are scaled to that time. The factor is 1 at the exact fidelity.
static LayerShares layer_shares(const StepRecord& step) {
  ExpertTime routed;
  for (const LayerDetail& layer : step.layers) routed.add(layer.time);
  const StepTime& time = step.work;
  const Seconds experts = time.experts + time.straggling;
  const double factor = routed.average > Seconds{}
                            ? std::min(time.experts / routed.average, experts / routed.slowest)
                            : 1;
  const double layers = std::max<double>(1, step.layers.size());
  return {(time.attention + time.dense) / layers, time.communication / layers,
          time.loading / layers, (experts - routed.slowest * factor) / layers, factor};
}

TimeWindow parse_window(std::string_view text) {
  constexpr double kLatestSecond = 1e9;
  const std::size_t comma = text.find(',');
  const double from = parse_number(text.substr(0, comma)).value_or(-1);
  const double to = comma == text.npos ? -1 : parse_number(text.substr(comma + 1)).value_or(-1);
  if (from >= 0 && to > from && to <= kLatestSecond)
    return {to_clock(Seconds{from}), to_clock(Seconds{to})};
  throw InputError(
      "--window",
      fmt::format("must be a start and a later end in seconds, such as 10,10.2, not \"{}\"", text));
}

// One pipeline stage's part of a step.
struct Timeline::Stage {
  const StepRecord* step;
  GpuId first_gpu;
  Seconds start;
  Seconds end;
  LayerShares shares;
  std::vector<int> layers;  // positions in the step's layers
  double stretch = 1;       // the simulator gives a stage time by its count of layers
};

Timeline::Timeline(const Path& file, const Scenario& scenario, std::optional<TimeWindow> window)
    : file_(file),
      window_(window),
      layers_(static_cast<int>(scenario.model.layers.size())),
      moe_layers_(scenario.model.moe_layers()) {
  file_.write(fmt::format(
      R"({{"displayTimeUnit":"ms","otherData":{{"format_version":{},"scenario":{}}},"traceEvents":[)",
      kFormatVersion, json_string(scenario.name)));
}

bool Timeline::watches(Duration time) const {
  if (events_ >= kMostTimelineEvents) return false;
  return window_ ? time >= window_->from && time < window_->to : steps_ < kStepsWithoutWindow;
}

void Timeline::add_step(const StepRecord& step) {
  ++steps_;
  last_start_ = step.start;
  const int stages = step.pool->pp;
  for (int index = 0; index < stages; ++index) {
    const int held = layers_ * (index + 1) / stages - layers_ * index / stages;
    const Seconds span = step.work.total() * held / layers_;
    const Duration end = step.stage_ends[index];
    Stage stage{&step,
                step.first_gpu + index * step.pool->stage_gpus(),
                stages == 1 ? step.start : end - to_clock(span),
                end,
                layer_shares(step),
                {}};
    const LayerShares& shares = stage.shares;
    const Seconds common =
        shares.attention + shares.communication + shares.loading + shares.waiting;
    Seconds drawn = step.work.overhead / stages;
    for (int i = 0; i < std::ssize(step.layers); ++i) {
      if (i % moe_layers_ * stages / moe_layers_ != index) continue;
      stage.layers.push_back(i);
      drawn += common + step.layers[i].time.slowest * shares.experts;
    }
    if (stage.layers.empty()) drawn += common;
    stage.stretch = span / drawn;
    for (int position = 0; position < step.pool->stage_gpus(); ++position) add_gpu(stage, position);
  }
}

void Timeline::add_gpu(const Stage& stage, int position) {
  const StepRecord& step = *stage.step;
  const GpuId id = stage.first_gpu + position;
  const Track gpu = gpu_track(step, id, Resource::kGpu);
  slice(gpu, step.prompt_tokens > 0 ? "step with prompts" : "decode step", stage.start, stage.end,
        fmt::format(R"("requests":{},"tokens":{},"prompt_tokens":{})", step.requests, step.tokens,
                    step.prompt_tokens));
  std::vector<std::pair<Track, std::string>> links;
  for (const auto& [resource, sent] : {std::pair{Resource::kNvlink, step.sent.nvlink},
                                       {Resource::kNetwork, step.sent.network + step.sent.pcie}}) {
    if (sent.value <= 0) continue;
    links.emplace_back(gpu_track(step, id, resource),
                       fmt::format(R"("mean_bytes":{:.0f})",
                                   sent.value / std::max<double>(1, step.layers.size())));
  }

  Seconds now = stage.start;
  const auto spend = [&](std::string_view name, Seconds time, std::string_view details = {}) {
    const Seconds start = std::exchange(now, std::min(stage.end, now + time * stage.stretch));
    slice(gpu, name, start, now, details);
    return start;
  };
  const auto layer = [&](int index) {
    const LayerShares& shares = stage.shares;
    spend("attention and dense", shares.attention);
    spend("loading weights", shares.loading);
    Seconds waiting = shares.waiting;
    if (index >= 0) {
      const LayerDetail& detail = step.layers[index];
      const LayerDetail::Rank& rank = detail.ranks[position / step.pool->slices()];
      const bool last = rank.time == detail.time.slowest && detail.ranks.size() > 1;
      spend(
          last ? "experts, slowest rank" : "experts", rank.time * shares.experts,
          fmt::format(R"("moe_layer":{},"assignments":{},"hottest_expert":{},"its_assignments":{})",
                      index % moe_layers_, rank.rows, rank.hottest_expert, rank.hottest_rows));
      waiting += (detail.time.slowest - rank.time) * shares.experts;
    }
    spend("waiting", waiting);
    const Seconds start = spend("communication", shares.communication);
    for (const auto& [link, details] : links) slice(link, "collectives", start, now, details);
  };
  std::ranges::for_each(stage.layers, layer);
  if (stage.layers.empty()) layer(-1);
  spend("overhead", step.work.overhead / step.pool->pp);
}

// Transfers overlap, and slices of one track may not, so a link has as many rows as it needs.
void Timeline::add_flow(const Topology& topology, const Transfer& transfer, Duration start,
                        Duration end) {
  const std::string details = fmt::format(R"("bytes":{:.0f})", transfer.size.value);
  for (const LinkId link : transfer.path) {
    std::vector<Duration>& rows = flow_rows_[link];
    const std::size_t row =
        std::ranges::find_if(rows, [&](Duration free) { return free <= start; }) - rows.begin();
    rows.resize(std::max(rows.size(), row + 1));
    rows[row] = end;
    const std::string name =
        topology.link_name(link) + (row > 0 ? fmt::format(" ({})", row + 1) : "");
    slice(track(kTransferGroup, "Transfers", link, name), "transfer", start, end, details);
  }
}

Timeline::Track Timeline::gpu_track(const StepRecord& step, GpuId gpu, Resource resource) {
  constexpr std::array<std::string_view, 3> kSuffixes{"", " NVLink", " network"};
  const auto place = static_cast<int>(resource);
  return track(kTransferGroup + 1 + step.first_gpu,
               fmt::format("Replica on GPUs {}-{}", step.first_gpu,
                           step.first_gpu + step.pool->replica_gpus() - 1),
               place * step.pool->replica_gpus() + gpu,
               fmt::format("GPU {}{}", gpu, kSuffixes[place]));
}

// The format knows processes and threads: a group is the one, and a track the other.
Timeline::Track Timeline::track(int group, std::string_view group_name, int order,
                                const std::string& name) {
  constexpr int kFirstTrack = 1'000'000;  // clear of the groups' numbers
  const auto [entry, fresh] =
      tracks_.try_emplace(name, Track{group, kFirstTrack + static_cast<int>(tracks_.size())});
  const Track found = entry->second;
  const auto label = [&](std::string_view kind, const std::string& details) {
    event(fmt::format(R"({{"ph":"M","pid":{},"tid":{},"name":"{}","args":{{{}}}}})", group,
                      found.id, kind, details));
  };
  if (groups_.insert(group).second) label("process_name", R"("name":)" + json_string(group_name));
  if (fresh) {
    label("thread_name", R"("name":)" + json_string(name));
    label("thread_sort_index", fmt::format(R"("sort_index":{})", order));
  }
  return found;
}

// Ends are rounded before they are subtracted, so that neighbours never overlap.
void Timeline::slice(Track where, std::string_view name, Seconds start, Seconds end,
                     std::string_view details) {
  const std::int64_t from = std::llround(start.count() * 1e9);
  const std::int64_t span = std::llround(end.count() * 1e9) - from;
  if (span <= 0) return;
  event(fmt::format(R"({{"ph":"X","pid":{},"tid":{},"name":"{}","ts":{}.{:03},"dur":{}.{:03}{}}})",
                    where.group, where.id, name, from / 1000, from % 1000, span / 1000, span % 1000,
                    details.empty() ? "" : fmt::format(R"(,"args":{{{}}})", details)));
}

void Timeline::event(std::string_view json) {
  file_.write(events_++ == 0 ? "\n" : ",\n");
  file_.write(json);
}

Warnings Timeline::commit() {
  file_.write("\n]}\n");
  file_.commit();
  if (steps_ == 0) return {"The timeline is empty: no step starts in the --window."};
  if (events_ < kMostTimelineEvents) return {};
  return {fmt::format("The timeline ends at {:.3f} s, where it reached {} events.",
                      in_seconds(last_start_), figure(kMostTimelineEvents))};
}

}  // namespace moesim
