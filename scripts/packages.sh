# shellcheck shell=bash
# The Debian and Ubuntu packages that moesim needs, and how to get the missing ones.
# shellcheck disable=SC2034

# To build moesim itself. cmake/packages.cmake checks for the same.
run_packages=(
  g++ cmake ninja-build
  libboost-dev libboost-program-options-dev
  libfmt-dev nlohmann-json3-dev libhwy-dev libeigen3-dev libtbb-dev
  libcsv-dev libyaml-cpp-dev zlib1g-dev libhowardhinnant-date-dev libjs-chart.js
)
# To build moesim-calibrate too.
build_packages=("${run_packages[@]}" libopenblas-dev)
test_packages=(
  libgtest-dev libgmock-dev libbenchmark-dev libvalijson-dev
)
python_packages=(python3-dev python3-venv)
# Without these, tests of the reports, Slurm, packaging and Python are skipped. CI installs them.
system_test_packages=(
  chromium slurmctld slurmd slurm-client munge iproute2 dpkg-dev file git "${python_packages[@]}"
)
lint_packages=(
  clang clang-format clang-tidy libclang-dev llvm-dev shellcheck "${python_packages[@]}"
)

# Shows a command's output only if it fails.
quietly() {
  local output status=0
  output=$("$@" 2>&1) || status=$?
  ((status == 0)) || printf '%s\nThis failed: %s\n' "$output" "$*" >&2
  return "$status"
}

# Prints those of the packages that are not installed, one a line.
missing_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu; assuming that these are installed: $*" >&2
    return
  fi
  local package
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] ||
      echo "$package"
  done
}

install_missing() {
  local missing sudo=()
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || sudo=(sudo)
  if ((EUID != 0)) && ! command -v sudo >/dev/null; then
    echo "moesim needs packages, and there is no sudo. As root, run: apt install ${missing[*]}" >&2
    return 1
  fi
  echo "Installing with ${sudo[*]/%/ }apt-get: ${missing[*]}" >&2
  quietly "${sudo[@]}" apt-get update &&
    quietly "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
      apt-get install -y --no-install-recommends "${missing[@]}"
}

# Usage: install_with_pip FOLDER PACKAGE...
# Makes a virtual environment of those packages, unless the folder already is one for this python3.
install_with_pip() {
  local wanted
  wanted="$(python3 --version): ${*:2}"
  [[ $(cat "$1/ready" 2>/dev/null) != "$wanted" ]] || return 0
  echo "Installing with pip, into $1: ${*:2}" >&2
  quietly python3 -m venv --clear "$1" &&
    quietly "$1/bin/pip" install --no-compile "${@:2}" &&
    echo "$wanted" >"$1/ready"
}
