#include "sim/network/network.hpp"

#include <algorithm>
#include <limits>
#include <utility>

namespace moesim {

void detail::add_use(std::vector<LinkUse>& uses, const LinkUse& more) {
  for (LinkUse& use : uses) {
    if (use.cargo != more.cargo || use.replica != more.replica) continue;
    use.size += more.size;
    return;
  }
  uses.push_back(more);
}

Network::Network(const Topology& topology, EventQueue& events)
    : topology_(&topology), events_(&events) {
  for (const Link& link : topology.links()) links_.push_back({link.bandwidth});
}

void Network::send(std::vector<Transfer> transfers, std::function<void()> done) {
  send(std::move(transfers), std::move(done), 0);
}

void Network::send(std::vector<Transfer> transfers, std::function<void()> done, int owner) {
  std::erase_if(transfers, [](const Transfer& transfer) { return transfer.path.empty(); });
  if (transfers.empty()) return events_->at(events_->now(), std::move(done));
  advance();
  const auto delivery =
      std::make_shared<Delivery>(Delivery{.done = std::move(done), .owner = owner});
  for (Transfer& transfer : transfers) {
    ++delivery->flows;
    delivery->latency = std::max(delivery->latency, topology_->latency(transfer.path));
    for (const LinkId link : transfer.path) ++links_[link].flows;
    count(transfer, transfer.size);
    const Bytes size = transfer.size;
    flows_.push_back({std::move(transfer), events_->now(), size, {}, delivery});
  }
  schedule_next();
}

void Network::cancel(int owner) {
  const auto owned = [&](const Flow& flow) { return flow.delivery->owner == owner; };
  if (std::ranges::none_of(flows_, owned)) return;
  advance();
  std::erase_if(flows_, [&](const Flow& flow) {
    if (!owned(flow)) return false;
    for (const LinkId link : flow.path) --links_[link].flows;
    count(flow, Bytes{} - flow.left);
    return true;
  });
  schedule_next();
}

void Network::count(const Transfer& transfer, Bytes size) {
  for (const LinkId link : transfer.path) {
    links_[link].carried += size;
    detail::add_use(links_[link].uses, {transfer.cargo, transfer.replica, size});
  }
}

Seconds Network::wait_for(std::span<const Transfer> transfers) {
  for (const Transfer& transfer : transfers) count(transfer, transfer.size);
  return estimate(transfers);
}

Seconds Network::estimate(std::span<const Transfer> transfers) const {
  Seconds latency{};
  for (const Transfer& transfer : transfers) {
    latency = std::max(latency, topology_->latency(transfer.path));
    for (const LinkId link : transfer.path) links_[link].asked += transfer.size;
  }
  Seconds busiest{};
  for (const Transfer& transfer : transfers) {
    for (const LinkId id : transfer.path) {
      const LinkState& link = links_[id];
      busiest =
          std::max(busiest, std::exchange(link.asked, {}) / link.bandwidth * (1 + link.flows));
    }
  }
  return latency + busiest;
}

// Beside n flows a collective gets 1 / (n + 1) of a link, but only until they have ended.
Seconds Network::contend(std::span<const LinkId> links, Seconds alone, Seconds step) {
  const double share = std::min(1.0, alone / step);
  Seconds delay{};
  for (const LinkId id : links) {
    LinkState& link = links_[id];
    link.collective_share = share;
    link.collective_until = later(events_->now(), step);
    if (link.flows == 0) continue;
    Bytes left;
    for (const Flow& flow : flows_) {
      if (std::count(flow.path.begin(), flow.path.end(), id) == 0) continue;
      left += flow.left - flow.rate * (events_->now() - advanced_to_);
    }
    delay = std::max(delay, std::min(link.flows * alone, left / link.bandwidth * share));
  }
  return delay;
}

void Network::slow(LinkId link, double factor) {
  advance();
  links_[link].bandwidth = links_[link].bandwidth / factor;
  schedule_next();
}

void Network::advance() {
  const Seconds passed = events_->now() - advanced_to_;
  for (Flow& flow : flows_) flow.left = std::max(Bytes{}, flow.left - flow.rate * passed);
  advanced_to_ = events_->now();
}

// Progressive filling: the flows of the tightest link get their equal share, and so on.
void Network::share_out() {
  std::vector<Flow*>& open = unsettled_;
  for (Flow& flow : flows_) {
    open.push_back(&flow);
    for (const LinkId id : flow.path) {
      LinkState& link = links_[id];
      const double taken = link.collective_until > events_->now() ? link.collective_share : 0;
      link.spare = link.bandwidth * (1 - taken / (link.flows + 1));
      link.unsettled = link.flows;
    }
  }
  const auto offer = [&](const Flow* flow) {
    Bandwidth least{std::numeric_limits<double>::infinity()};
    for (const LinkId id : flow->path)
      least = std::min(least, links_[id].spare / links_[id].unsettled);
    return least;
  };
  while (!open.empty()) {
    Bandwidth level{std::numeric_limits<double>::infinity()};
    for (Flow* flow : open) level = std::min(level, flow->rate = offer(flow));
    std::erase_if(open, [&](Flow* flow) {
      // An offer only rises as other flows settle at the level, so it need not be made again.
      if (flow->rate > level * (1 + 1e-9)) return false;
      flow->rate = level;
      for (const LinkId id : flow->path) {
        links_[id].spare -= level;
        --links_[id].unsettled;
      }
      return true;
    });
  }
}

void Network::schedule_next() {
  ++plan_;
  if (flows_.empty()) return;
  share_out();
  Seconds soonest = Seconds::max();
  for (const Flow& flow : flows_) soonest = std::min(soonest, flow.left / flow.rate);
  events_->after(soonest, [this, plan = plan_] {
    if (plan == plan_) finish_due();
  });
}

void Network::finish_due() {
  advance();
  std::erase_if(flows_, [&](const Flow& flow) {
    if (flow.left / flow.rate >= Duration{1}) return false;
    for (const LinkId link : flow.path) --links_[link].flows;
    if (listener_) listener_(flow, flow.start);
    Delivery& delivery = *flow.delivery;
    if (--delivery.flows == 0) events_->after(delivery.latency, std::move(delivery.done));
    return true;
  });
  schedule_next();
}

}  // namespace moesim
