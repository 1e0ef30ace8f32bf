#include "reports/html/page.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <span>

#include "core/embedded.hpp"

namespace moesim {

std::span<const EmbeddedFile> page_assets();

namespace {

std::string_view page_asset(std::string_view name) {
  const auto found = std::ranges::find(page_assets(), name, &EmbeddedFile::name);
  ensure(found != page_assets().end(), "a part of the page is not embedded");
  return found->text;
}

// For an element, or for an attribute in single quotes.
std::string html_escaped(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    switch (letter) {
      case '&':
        escaped += "&amp;";
        break;
      case '<':
        escaped += "&lt;";
        break;
      case '>':
        escaped += "&gt;";
        break;
      case '\'':
        escaped += "&#39;";
        break;
      default:
        escaped += letter;
    }
  }
  return escaped;
}

std::string element(std::string_view tag, std::string_view text) {
  return text.empty() ? "" : fmt::format("<{0}>{1}</{0}>\n", tag, html_escaped(text));
}

std::string_view tone_class(Tone tone) {
  constexpr std::array<std::string_view, 4> kClasses{"", "good", "bad", "doubtful"};
  return kClasses[static_cast<std::size_t>(tone)];
}

std::string cell_html(const Cell& cell) {
  const std::string text = html_escaped(cell.text);
  return cell.link.empty() ? text
                           : fmt::format("<a href='#{}'>{}</a>", html_escaped(cell.link), text);
}

bool holds_figures(const Table& table, std::size_t column) {
  return column > 0 && std::ranges::all_of(table.rows, [&](const std::vector<Cell>& row) {
           constexpr std::size_t kLongestFigure = 28;
           if (row.size() < table.header.size()) return true;
           const std::string& text = row[column].text;
           return text.empty() || text == "-" ||
                  (text.find_first_of("0123456789") < 3 && text.size() <= kLongestFigure);
         });
}

}  // namespace

Page::Page(std::string_view title, std::string_view subtitle)
    : title_(title),
      body_(fmt::format("<header>{}{}</header>\n", element("h1", title), element("p", subtitle))) {}

void Page::verdict(std::string_view sentence, Tone tone, const std::vector<std::string>& reasons) {
  body_ += fmt::format("<div class='verdict {}'>{}", tone_class(tone), element("strong", sentence));
  for (const std::string& reason : reasons) paragraph(reason);
  body_ += "</div>\n";
}

void Page::key_figures(const std::vector<KeyFigure>& figures) {
  body_ += "<dl>";
  for (const KeyFigure& key : figures) {
    body_ += fmt::format("<div>{}{}{}</div>", element("dt", key.label), element("dd", key.value),
                         element("small", key.note));
  }
  body_ += "</dl>\n";
}

void Page::section(std::string_view heading) { body_ += element("h2", heading); }
void Page::part(std::string_view heading) {
  body_ += fmt::format("<h1 class='part'>{}</h1>\n", html_escaped(heading));
}
void Page::paragraph(std::string_view text) { body_ += element("p", text); }
void Page::code(std::string_view text) { body_ += element("pre", text); }

void Page::list(const std::vector<std::string>& items) {
  body_ += "<ul>";
  for (const std::string& item : items) body_ += element("li", item);
  body_ += "</ul>\n";
}

void Page::warnings(const Warnings& warnings) {
  if (warnings.empty()) return;
  section("What to doubt");
  list(warnings);
}

void Page::folded(std::string_view summary, std::string_view text) { folded(summary, text, ""); }

void Page::folded(std::string_view summary, std::string_view text, std::string_view id) {
  body_ += fmt::format("<details{}>{}{}</details>\n",
                       id.empty() ? "" : fmt::format(" id='{}'", html_escaped(id)),
                       element("summary", summary), element("pre", text));
}

void Page::table(const Table& table) {
  const std::size_t columns = table.header.size();
  std::vector<std::string_view> sides;
  body_ += "<div class='table'><table><thead><tr>";
  for (std::size_t i = 0; i < columns; ++i) {
    sides.emplace_back(holds_figures(table, i) ? "figure" : "");
    body_ += fmt::format("<th class='{}'>{}</th>", sides[i], html_escaped(table.header[i]));
  }
  body_ += "</tr></thead>\n";
  for (const std::vector<Cell>& row : table.rows) {
    ensure(row.size() <= columns, "a row is wider than its table");
    body_ += "<tr>";
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::size_t span = i + 1 == row.size() ? columns - i : 1;
      body_ += fmt::format("<td class='{} {}'{}>{}</td>", span == 1 ? sides[i] : "",
                           tone_class(row[i].tone),
                           span == 1 ? "" : fmt::format(" colspan='{}'", span), cell_html(row[i]));
    }
    body_ += "</tr>\n";
  }
  body_ += "</table></div>\n";
}

void Page::chart(const Plot& plot) {
  add_chart(plot.title, plot.note, chart_json(plot), plot.wide);
}
void Page::chart(const Bars& bars) { add_chart(bars.title, bars.note, chart_json(bars), false); }
void Page::chart(const HeatMap& map) { add_chart(map.title, map.note, chart_json(map), true); }

void Page::add_chart(std::string_view title, std::string_view note, std::string_view json,
                     bool wide) {
  body_ += fmt::format(
      "<figure class='{}'>{}<canvas role='img' aria-label='{}' "
      "data-chart='{}'></canvas>{}</figure>",
      wide ? "wide" : "", element("figcaption", title), html_escaped(title), html_escaped(json),
      element("small", note));
}

std::string Page::html() const {
  return fmt::format(R"(<!doctype html>
<html lang='en'><head><meta charset='utf-8'>
<meta name='viewport' content='width=device-width, initial-scale=1'>
<meta http-equiv='Content-Security-Policy' content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'">
{}<style>
{}</style></head><body>
{}<footer>Simulated by moesim. Charts by Chart.js, under the MIT licence.</footer>
<script>{}</script>
<script>{}</script>
</body></html>
)",
                     element("title", title_), page_asset("style"), body_, page_asset("chart.min"),
                     page_asset("page"));
}

}  // namespace moesim
