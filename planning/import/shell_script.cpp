#include "planning/import/shell_script.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <optional>
#include <utility>

#include "core/lines.hpp"

namespace moesim::detail {
namespace {

constexpr char kBetweenItems = '\x1F';  // of an array, in its variable
constexpr int kDeepestExpansion = 16;
constexpr std::size_t kLongestValue = 1 << 16;

bool in_name(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

std::size_t name_length(std::string_view text) {
  return std::ranges::find_if_not(text, in_name) - text.begin();
}

// The text inside the bracket that `text` begins with; `text` moves past it.
std::string_view take_bracketed(std::string_view& text) {
  const char open = text[0];
  const char close = open == '(' ? ')' : '}';
  std::size_t end = 1;
  for (int depth = 1; end < text.size(); ++end) {
    depth += static_cast<int>(text[end] == open) - static_cast<int>(text[end] == close);
    if (depth == 0) break;
  }
  const std::string_view inside = text.substr(1, end - 1);
  text.remove_prefix(std::min(text.size(), end + 1));
  return inside;
}

class ShellReader {
 public:
  ShellReader(std::string_view text, std::map<std::string, std::string> variables)
      : whole_(text), text_(text), variables_(std::move(variables)) {}

  ShellScript read() && {
    while (!text_.empty()) read_part();
    end_command();
    return std::move(script_);
  }

 private:
  bool take(std::string_view start) {
    if (!text_.starts_with(start)) return false;
    text_.remove_prefix(start.size());
    return true;
  }

  std::string_view take_until(char end) {
    const std::string_view part = text_.substr(0, text_.find(end));
    text_.remove_prefix(part.size());
    return part;
  }

  // `rest` follows a $, and moves past what is expanded.
  std::string expand(std::string_view& rest, int depth) {
    if (depth > kDeepestExpansion) return "$";
    if (rest.starts_with('(')) {
      const std::string_view inside = take_bracketed(rest);
      const std::string value = inside.starts_with('(')
                                    ? shell_arithmetic(expand_all(inside, depth + 1), variables_)
                                    : "";
      return value.empty() ? fmt::format("$(line-{})", line()) : value;
    }
    std::string_view inside = rest.substr(0, name_length(rest));
    if (rest.starts_with('{'))
      inside = take_bracketed(rest);
    else
      rest.remove_prefix(rest.starts_with('@') ? 1 : inside.size());
    const std::string name(inside.substr(0, name_length(inside)));
    std::string_view change = inside.substr(name.size());
    const auto known = variables_.find(name);
    const bool has_value = known != variables_.end() && !known->second.empty();
    if (change.starts_with(':')) change.remove_prefix(1);
    if (change.starts_with('+')) return has_value ? expand_all(change.substr(1), depth + 1) : "";
    if (!has_value && (change.starts_with('-') || change.starts_with('='))) {
      std::string value = expand_all(change.substr(1), depth + 1);
      std::erase(value, '"');
      return change.starts_with('=') ? variables_[name] = value : value;
    }
    return known != variables_.end() ? known->second.substr(0, kLongestValue) : "$" + name;
  }

  std::string expand_all(std::string_view text, int depth) {
    std::string expanded;
    while (!text.empty()) {
      const char letter = text[0];
      text.remove_prefix(1);
      expanded += letter == '$' ? expand(text, depth) : std::string(1, letter);
    }
    return expanded;
  }

  void append(std::string_view text) {
    if (words_.empty() && !word_) command_line_ = line();
    word_ = word_.value_or("").append(text);
  }

  bool assigns() const {
    return word_ && name_length(*word_) > 0 &&
           word_->substr(name_length(*word_)).find_first_of("+=") == 0;
  }

  void append_value(std::string_view value, bool splits) {
    for (const char letter : value) {
      if (letter == kBetweenItems ||
          (splits && std::isspace(static_cast<unsigned char>(letter)) != 0))
        end_word();
      else
        append({&letter, 1});
    }
  }

  void read_double_quoted() {
    append("");
    while (!text_.empty() && !take("\"")) {
      if (take("\\\n")) continue;
      if (take("$")) {
        append_value(expand(text_, 0), false);
        continue;
      }
      if (text_.size() > 1 && text_[0] == '\\' &&
          std::string_view("\"\\$`").find(text_[1]) != std::string_view::npos)
        text_.remove_prefix(1);
      append(text_.substr(0, 1));
      text_.remove_prefix(1);
    }
  }

  // People leave spaces after a backslash, which a shell would not forgive.
  void read_escape() {
    const std::string_view rest = text_.substr(0, text_.find('\n'));
    if (trimmed(rest).empty()) {
      take_until('\n');
      take("\n");
      return;
    }
    append(text_.substr(0, 1));
    text_.remove_prefix(1);
  }

  void read_part() {
    if (take("\\")) return read_escape();
    if (take("\"")) return read_double_quoted();
    if (take("'")) {
      append(take_until('\''));
      take("'");
    } else if (take("`")) {
      take_until('`');
      take("`");
      append(fmt::format("$(line-{})", line()));
    } else if (take("$")) {
      append_value(expand(text_, 0), !assigns());
    } else if (!word_ && take("#")) {
      script_.comments.emplace_back(take_until('\n'));
    } else if (!read_operator()) {
      append(text_.substr(0, 1));
      text_.remove_prefix(1);
    }
  }

  bool read_operator() {
    if (assigns() && word_.value_or("").ends_with('=') && take("(")) {
      array_ = std::exchange(word_, {}).value_or("");
    } else if (!array_.empty() && take(")")) {
      end_word();
      word_ =
          std::exchange(array_, {}) +
          fmt::format("{}{}", fmt::join(std::exchange(items_, {}), std::string(1, kBetweenItems)),
                      kBetweenItems);
    } else if (take(" ") || take("\t") || take("\r") || (!array_.empty() && take("\n"))) {
      end_word();
    } else if (take("<<-") || take("<<")) {
      end_word();
      next_is_ = &here_end_;
    } else if (take("&>") || text_.starts_with('>')) {
      if (word_ == "2" || word_ == "1") word_.reset();
      end_word();
      appends_ = take(">>");
      if (!take(">&")) take(">");
      next_is_ = &target_;
    } else if (take("\n")) {
      end_command();
    } else if (text_.find_first_of(";&|()") == 0) {
      text_.remove_prefix(1);
      end_command();
    } else {
      return false;
    }
    return true;
  }

  void end_word() {
    if (!word_) return;
    if (next_is_ != nullptr)
      *std::exchange(next_is_, nullptr) = *word_;
    else if (!word_->empty())
      (array_.empty() ? words_ : items_).push_back(*word_);
    word_.reset();
  }

  std::string read_here_document() {
    std::string body;
    while (!text_.empty()) {
      const std::string_view each = take_until('\n');
      take("\n");
      if (trimmed(each) == here_end_) break;
      body.append(expand_all(each, 0)).push_back('\n');
    }
    here_end_.clear();
    return body;
  }

  void write_file(const std::string& text) {
    std::string& file = script_.files[target_];
    file = (appends_ ? file : "") + text;
  }

  // An assignment before a command, or behind env or docker's -e, is taken to last.
  void assign(const std::string& word) {
    const std::size_t length = name_length(word);
    const std::string_view rest = std::string_view(word).substr(length);
    if (length == 0 || !(rest.starts_with('=') || rest.starts_with("+="))) return;
    std::string& value = variables_[word.substr(0, length)];
    value = (rest[0] == '+' ? value : "").append(rest.substr(rest.find('=') + 1));
  }

  void end_command() {
    end_word();
    for (const std::string& word : words_) assign(word);
    if (words_.size() > 3 && words_[0] == "for") variables_[words_[1]] = words_[3];
    if (!here_end_.empty()) write_file(read_here_document());
    if (!target_.empty() && words_.size() > 1 && (words_[0] == "echo" || words_[0] == "printf"))
      write_file(words_.back() + "\n");
    if (!words_.empty())
      script_.commands.push_back({std::exchange(words_, {}), variables_, command_line_});
    target_.clear();
    next_is_ = nullptr;
  }

  int line() {
    const std::size_t read = whole_.size() - text_.size();
    line_ += static_cast<int>(std::count(whole_.begin() + counted_, whole_.begin() + read, '\n'));
    counted_ = read;
    return line_;
  }

  std::string_view whole_;
  std::string_view text_;  // what is left of it
  std::size_t counted_ = 0;
  int line_ = 1;
  int command_line_ = 1;
  std::map<std::string, std::string> variables_;
  ShellScript script_;

  std::optional<std::string> word_;
  Words words_;
  std::string array_;  // "NAME=", while its items are read
  Words items_;
  std::string target_;  // of the command's output
  bool appends_ = false;
  std::string here_end_;
  std::string* next_is_ = nullptr;  // where the next word goes, if it is no argument
};

}  // namespace

ShellScript read_shell_script(std::string_view text, std::map<std::string, std::string> variables) {
  return ShellReader(text, std::move(variables)).read();
}

}  // namespace moesim::detail
