#!/usr/bin/env bash
# A compiler launcher, for a project in the working folder that has fetched moesim. It copies an
# object from moesim's own build if the same command makes it there from files with the same
# contents, and otherwise compiles it unoptimised.
# Arguments: moesim's source and build folders, then a command that ends in -o OBJECT -c SOURCE.
set -euo pipefail
root=$1 build=$2
shift 2

# With the paths of the fetched tree turned into those of moesim's own.
translated() {
  local text=${1//"$PWD/_deps/moesim-src"/"$root"}
  text=${text//"$PWD/_deps/moesim-build"/"$build"}
  echo "${text//_deps\/moesim-build\//}"
}

is_built_already() {
  local command="$*" depfile=${*: -5:1} file
  command=$(translated "${command/ -MD -MT * -o / -o }")
  grep -qF "\"$command\"" "$build/compile_commands.json" || return
  "${@:1:$#-4}" -E -o /dev/null "${@: -1}" || return
  while read -r file; do
    cmp -s "$file" "$(translated "$file")" ||
      [[ $(translated "$(<"$file")") == "$(<"$(translated "$file")")" ]] || return
  done < <(grep -oE '[^ ]*_deps/[^ ]*[^ :]( |$)' "$depfile" | sort -u)
}

object=${*: -3:1}
if is_built_already "$@" && cp "$build/$(translated "$object")" "$object"; then
  echo "Reused $object"
else
  exec "$@" -O0
fi
