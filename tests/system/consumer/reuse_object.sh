#!/usr/bin/env bash
# A compiler launcher, for a build in the working folder that has fetched moesim. It copies an
# object from moesim's own build if the same command makes it there from files with the same
# contents, and otherwise compiles it unoptimised.
# Arguments: moesim's source and build folders, then a command that ends in -o OBJECT -c SOURCE.
set -euo pipefail
root=$1 build=$2
shift 2
[[ -f CMakeCache.txt ]] || exec "$@" # CMake is trying the compiler
fetched_root=$(sed -n 's/^moesim_SOURCE_DIR:STATIC=//p' CMakeCache.txt)
fetched_build=$(sed -n 's/^moesim_BINARY_DIR:STATIC=//p' CMakeCache.txt)

# With the paths of the fetched tree turned into those of moesim's own.
translated() {
  local text=${1//"$fetched_build"/"$build"}
  text=${text//"$fetched_root"/"$root"}
  echo "${text//_deps\/moesim-build\//}"
}

is_built_already() {
  local command="$*" depfile=${*: -5:1} file own
  command=$(translated "${command/ -MD -MT * -o / -o }")
  grep -qF "\"$command\"" "$build/compile_commands.json" || return
  "${@:1:$#-4}" -E -o /dev/null "${@: -1}" || return
  while read -r file; do
    own=$(translated "$file")
    cmp -s "$file" "$own" || [[ $(translated "$(<"$file")") == "$(<"$own")" ]] || return
  done < <(grep -oE '[^ ]*[^ :]( |$)' "$depfile" | grep -F -e "$fetched_root" -e "$fetched_build" | sort -u)
}

object=${*: -3:1}
if is_built_already "$@" && cp "$build/$(translated "$object")" "$object"; then
  echo "Reused $object"
else
  exec "$@" -O0
fi
