#include "reports/launch_report.hpp"

#include <fmt/format.h>

#include "reports/purchase/advice.hpp"

namespace moesim::detail {

std::string launch_text(std::span<const Launch> launches) {
  std::string text;
  for (const Launch& launch : launches) {
    text += fmt::format("{}# {}\n", text.empty() ? "" : "\n", launch_heading(launch));
    for (const LaunchServer& server : launch.servers)
      text += fmt::format("#   on HOST{}: export {}\n", server.host, server.variables);
    text += launch.command + "\n";
    if (!launch.router.empty())
      text += fmt::format("\n# Once they are up, start the router.\n{}\n", launch.router);
  }
  return text;
}

std::string launch_verdict(const LaunchCheck& check) {
  if (check.possible) return fmt::format("{} should start this deployment.", check.release);
  return fmt::format("WOULD NOT START: {}.", fmt::join(check.reasons, ". Also, "));
}

std::string launch_json(LaunchCheck check, std::vector<Launch> launches, Warnings warnings) {
  return fields_text([&](Fields& fields) {
    int version = kFormatVersion;
    fields.integer({"format_version", "The version of this format"}, version);
    fields.object({"launch", "Whether the engine would start this deployment"}, check);
    fields.list({"pools", "The commands, one for each pool"}, launches);
    fields.texts({"warnings", "What to doubt"}, warnings);
  });
}

}  // namespace moesim::detail
