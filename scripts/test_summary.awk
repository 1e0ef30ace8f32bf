# Sums up ctest's JUnit file, with the cases that GoogleTest and pytest count in their output.
function attribute(name, rest) {
  rest = substr($0, index($0, " " name "=\"") + length(name) + 3)
  return substr(rest, 1, index(rest, "\"") - 1)
}
function number_before(word) {
  return match($0, "[0-9]+ " word) ? substr($0, RSTART, RLENGTH) + 0 : 0
}

/<testcase / {
  suite = attribute("name")
  state = attribute("status")
  reason = "no reason given"
}
/<skipped / && !/SKIP_RETURN_CODE/ { state = "fail" } # its program is missing
/Skipped: / {
  reason = substr($0, index($0, "Skipped: ") + 9)
}
/\[  PASSED  \] [0-9]+ test/ { cases["passed"] += number_before("test") }
/\[  SKIPPED \] [0-9]+ test/ { cases["skipped"] += number_before("test") }
/\[  FAILED  \] [A-Za-z].* \([0-9]+ ms\)/ { cases["failed"]++ }
/[0-9]+ (passed|failed).* in [0-9.]+s/ {
  cases["passed"] += number_before("passed")
  cases["skipped"] += number_before("skipped")
  cases["failed"] += number_before("failed")
}
/<\/testcase>/ {
  suites[state]++
  if (state == "fail") failed = failed "  FAILED " suite ". To run it again: scripts/test -R '^" suite "$'\n"
  if (state == "notrun") skipped = skipped "  Skipped " suite ": " reason "\n"
}

END {
  printf "\nSummary, after %d min %d s\n", seconds / 60, seconds % 60
  printf "  Suites: %d passed, %d failed, %d skipped\n", suites["run"], suites["fail"], suites["notrun"]
  printf "  Test cases in them: %d passed, %d failed, %d skipped\n", cases["passed"], cases["failed"], cases["skipped"]
  printf "%s%s", skipped, failed
}
