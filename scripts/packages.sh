# shellcheck shell=bash
# The Debian and Ubuntu packages that moesim needs, and how to get the missing ones.
# shellcheck disable=SC2034

build_packages=(
  g++ cmake ninja-build
  libboost-dev libboost-program-options-dev
  libfmt-dev nlohmann-json3-dev libhwy-dev libeigen3-dev libtbb-dev
  libcsv-dev libyaml-cpp-dev zlib1g-dev libhowardhinnant-date-dev libopenblas-dev libjs-chart.js
)
test_packages=(
  libgtest-dev libgmock-dev libbenchmark-dev libvalijson-dev
)
# Without these, tests of the reports, Slurm and packaging are skipped. CI installs them.
system_test_packages=(chromium slurmctld slurmd slurm-client munge iproute2 dpkg-dev file git)
lint_packages=(clang clang-format clang-tidy libclang-dev llvm-dev shellcheck python3-venv)

install_missing() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu; assuming that these are installed: $*" >&2
    return
  fi
  local missing=() package sudo=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || sudo=(sudo)
  echo "Installing with apt: ${missing[*]}" >&2
  "${sudo[@]}" apt-get update -qq >&2
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}
