#!/usr/bin/env bash
# The Python package, from a git URL and from a wheel: both give this build's result outside the
# checkout, the wheel needs nothing of this machine, and tests/python/package passes on it.
# shellcheck source=tests/system/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=scripts/packages.sh
source "$root/scripts/packages.sh"
need git python3
[[ ! $(missing_packages "${python_packages[@]}") ]] || skip "needs ${python_packages[*]}"
! grep -q '^CMAKE_CXX_FLAGS:.*-fsanitize' "$build/CMakeCache.txt" ||
  skip "Python cannot load a sanitized module"
publish_tree

# pip's build takes this one's objects, and so compiles only the module.
CXX=$(sed -n 's/^CMAKE_CXX_COMPILER:[A-Z]*=//p' "$build/CMakeCache.txt")
CXXFLAGS=$(sed -n 's/^CMAKE_CXX_FLAGS:STRING=//p' "$build/CMakeCache.txt")
CMAKE_ARGS=$(settings_of_build | grep -v CXX_FLAGS | tr '\n' ' ')
export CMAKE_ARGS CXX CXXFLAGS CMAKE_CXX_COMPILER_LAUNCHER=$reuse_object

install_with_pip "$build/python-tools" pytest pandas mypy nbclient ipykernel
tools=$build/python-tools/bin
pip_into() {
  python3 -m venv --without-pip "$1"
  exits 0 "$tools/pip" --python "$1/bin/python" install --verbose "${@:2}"
}

# What is missing is named. pip takes longer to say the same, so CMake is asked directly.
CXX=no-such-compiler exits 1 cmake -S "$root" -B no-compiler -G Ninja -DSKBUILD=2
has out.txt "sudo apt install g++"
exits 1 cmake -S "$root" -B no-libraries -G Ninja -DSKBUILD=2 \
  -DCMAKE_DISABLE_FIND_PACKAGE_{TBB,Python}=ON
has out.txt "sudo apt install libtbb-dev python3-dev"

pip_into from-git "git+file://$scratch/moesim.git"
echo "Reused $(grep -c ' Reused' out.txt) of $(grep -c 'Building CXX' out.txt) objects"
exits 0 "$root/scripts/wheel" wheels
pip_into from-wheel --no-index wheels/moesim-*manylinux*.whl

cp "$root/scenarios/quickstart.json" .
"$moesim" run quickstart.json --json >expected.json
for place in from-git from-wheel; do
  env -i "$place/bin/moesim" run quickstart.json --json | cmp - expected.json
  env -i "$place/bin/python" -c 'import json, moesim
assert moesim.run(moesim.SCENARIOS / "quickstart.json") == json.load(open("expected.json"))'
done

# Only what every manylinux system has may come from outside the wheel.
package=$(echo "$scratch"/from-wheel/lib/python*/site-packages)
ldd "$package"/moesim/{_core*.so,bin/moesim} | grep '=>' | grep -vF "=> $package/" >outside.txt
has outside.txt libc.so
! grep -vE '^\s*lib(c|m|z|gcc_s|stdc\+\+)\.so' outside.txt || fail "the wheel needs those libraries"

PYTHONPATH=$package PYTHONDONTWRITEBYTECODE=1 PATH=$scratch/from-wheel/bin:$PATH \
  "$tools/python" -m pytest --quiet -p no:cacheprovider --basetemp pytest "$root/tests/python/package"
