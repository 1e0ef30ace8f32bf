// moesim._core: runs a command of cli/ with Python as its caller. Words go in and text comes out;
// the package gives both their Python form. Text is passed as bytes, as a path need not be UTF-8.
#include <nanobind/nanobind.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "cli/commands.hpp"
#include "core/hosted_call.hpp"
#include "sim/policies.hpp"
#include "sim/scenario/scenario.hpp"

namespace nb = nanobind;

namespace moesim {
namespace {

std::string text_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
nb::bytes bytes_of(std::string_view text) { return nb::bytes(text.data(), text.size()); }

// Gives a Python function the fields of moesim.Request, and of each moesim.Rank, in their order.
class PythonBalancer final : public BalancingPolicy {
 public:
  PythonBalancer(nb::handle make, std::vector<std::string> classes) : classes_(std::move(classes)) {
    const nb::gil_scoped_acquire gil;
    choose_ = make();
  }
  PythonBalancer(const PythonBalancer&) = delete;
  PythonBalancer& operator=(const PythonBalancer&) = delete;
  ~PythonBalancer() override {
    const nb::gil_scoped_acquire gil;
    choose_.reset();
  }

  std::size_t choose(const RankChoice& choice) override {
    const nb::gil_scoped_acquire gil;
    nb::list ranks;
    for (const Scheduler* rank : choice.ranks) {
      const std::size_t id = ids_.try_emplace(rank, ids_.size()).first->second;
      ranks.append(nb::make_tuple(id, rank->running(), rank->waiting(),
                                  rank->uncached_queued_tokens(), rank->memory().used_share(),
                                  rank->memory().reported_tokens(choice.sequence)));
    }
    return nb::cast<std::size_t>(choose_(fields_of(choice.sequence.request), ranks));
  }

 private:
  nb::tuple fields_of(const Request& request) const {
    return nb::make_tuple(request.id, in_seconds(request.arrival), request.input_tokens,
                          request.conversation < 0 ? nb::none() : nb::cast(request.conversation),
                          request.turn, classes_[request.request_class].c_str(),
                          std::string(name_of(kPriorities, request.priority)).c_str());
  }

  std::vector<std::string> classes_;
  nb::object choose_;
  std::unordered_map<const Scheduler*, std::size_t> ids_;
};

// One thread runs it, and another may watch its progress and cancel it.
class Call final : public Caller {
 public:
  explicit Call(const nb::bytes& program) : hosted_{text_of(program)} {}

  // Returns the exit status, and the message if the command failed.
  nb::tuple run(const nb::list& given, nb::handle make_balancer) {
    std::vector<std::string> words;
    for (const nb::handle word : given) words.push_back(text_of(nb::cast<nb::bytes>(word)));
    if (!make_balancer.is_none()) make_balancer_ = make_balancer;
    try {
      return nb::make_tuple(run_without_gil(words), nb::none());
    } catch (const nb::python_error&) {  // the balancer's own
      throw;
    } catch (const InputError& error) {
      return nb::make_tuple(int{kBadInput}, bytes_of(error.what()));
    } catch (const std::exception& error) {
      return nb::make_tuple(int{kFailed}, bytes_of(error.what()));
    } catch (const detail::Cancelled&) {
      return nb::make_tuple(int{kFailed}, bytes_of("cancelled"));
    }
  }

  void cancel() { hosted_.cancel = true; }
  nb::tuple progress() const { return nb::make_tuple(stage_.load(), share_.load()); }

  nb::bytes json() const { return bytes_of(json_); }
  nb::bytes text() const { return bytes_of(text_); }
  nb::list warnings() const {
    nb::list list;
    for (const std::string& warning : warnings_) list.append(bytes_of(warning));
    return list;
  }

  void answer(const Form& json, const Form& text) override {
    json_ = json();
    text_ = text();
  }
  void warn(const Warnings& warnings) override {
    warnings_.insert(warnings_.end(), warnings.begin(), warnings.end());
  }
  void tell(const std::string& news) override {
    const nb::gil_scoped_acquire gil;
    nb::module_::import_("moesim._progress").attr("tell")(bytes_of(news));
  }
  Progress stage(const char* label) override {
    share_ = 0;
    stage_ = label;
    return [this](double share) { share_ = share; };
  }
  std::function<bool()> catch_interrupts() override {
    return [this] { return hosted_.cancel.load(); };
  }
  void set_policies(const Scenario& scenario, Policies& policies) override {
    if (!make_balancer_) return;
    policies.balancing = [make = make_balancer_, classes = scenario.workload.class_names()] {
      return std::make_unique<PythonBalancer>(make, classes);
    };
  }

 private:
  int run_without_gil(const std::vector<std::string>& words) {
    const nb::gil_scoped_release released;
    const detail::WorkingFor scope(&hosted_);
    const std::vector<Command> commands = all_commands();
    const auto command = std::ranges::find(commands, words.at(0), &Command::name);
    ensure(command != commands.end(), "Python named no command");
    return command->run(read_arguments(*command, {words.begin() + 1, words.end()}), *this);
  }

  detail::HostedCall hosted_;
  nb::handle make_balancer_;  // which the caller of run() holds
  std::atomic<const char*> stage_ = "";
  std::atomic<double> share_ = 0;
  std::string json_;
  std::string text_;
  Warnings warnings_;
};

// The paths in a value of --set start from the working folder, and are made absolute.
nb::bytes with_absolute_paths(const nb::bytes& scenario) {
  Json holder = Json::object();
  apply_settings(holder, {"scenario=" + text_of(scenario)});
  return bytes_of(json_text(holder["scenario"]));
}

}  // namespace
}  // namespace moesim

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param): nanobind's signature
  using moesim::Call;
  module.attr("version") = MOESIM_VERSION;
  module.def("with_absolute_paths", moesim::with_absolute_paths);
  nb::class_<Call>(module, "Call")
      .def(nb::init<const nb::bytes&>())
      .def("run", &Call::run, nb::arg(), nb::arg().none())
      .def("cancel", &Call::cancel)
      .def("progress", &Call::progress)
      .def("json", &Call::json)
      .def("text", &Call::text)
      .def("warnings", &Call::warnings);
}
