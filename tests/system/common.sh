# shellcheck shell=bash
# For the tests that drive moesim together with other programs. Each takes the build folder.
# shellcheck disable=SC2034
set -euo pipefail
root=$(realpath "$(dirname "$0")/../..")
build=$(realpath "$1")
moesim=$build/moesim
scratch=$(mktemp -d)
started=()

finish() {
  local process
  for process in "${started[@]}"; do
    kill "$process" 2>/dev/null || true
    wait "$process" 2>/dev/null || true
  done
  rm -rf "$scratch"
}
trap finish EXIT
cd "$scratch" || exit

fail() { echo "FAILED: $*" >&2 && exit 1; }
skip() { echo "Skipped: $*" && exit 77; }
need() { for program; do command -v "$program" >/dev/null || skip "needs $program"; done; }
has() { grep -qF -- "$2" "$1" || fail "$1 lacks \"$2\": $(head -c 2000 "$1")"; }

# Runs a command, which must end with this status. What it prints goes to out.txt.
exits() {
  local status=0
  "${@:2}" >out.txt 2>&1 || status=$?
  ((status == $1)) || fail "status $status, not $1, from ${*:2}: $(cat out.txt)"
}

# Tries a command again and again, for up to a minute.
eventually() {
  local deadline=$((SECONDS + 60))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || fail "waited in vain for: $*"
    sleep 0.05
  done
}

# Commits the working tree to $scratch/moesim.git, for a build to fetch.
publish_tree() {
  git -C "$root" rev-parse 2>/dev/null || skip "needs a git clone"
  git init --quiet --bare --initial-branch=main "$scratch/moesim.git"
  local tree=(git --git-dir="$scratch/moesim.git" --work-tree="$root" -c user.name=test -c user.email=)
  "${tree[@]}" add --all
  "${tree[@]}" commit --quiet --no-gpg-sign --message "The working tree"
}

# With these settings and this compiler launcher, such a build copies most objects from this one.
settings_of_build() {
  sed -nE 's/^(CMAKE_(BUILD_TYPE|CXX_FLAGS|POSITION_INDEPENDENT_CODE)|MOESIM_WARNINGS_AS_ERRORS):/-D&/p' \
    "$build/CMakeCache.txt"
}
reuse_object="$root/tests/system/consumer/reuse_object.sh;$root;$build"
