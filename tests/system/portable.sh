#!/usr/bin/env bash
# moesim-calibrate must start on a bare GPU node, and take no library from the working folder.
# shellcheck source=tests/system/common.sh
source "$(dirname "$0")/common.sh"
need readelf
readelf --dynamic "$build/moesim-calibrate" >dynamic.txt
! grep -E 'RPATH|RUNPATH' dynamic.txt || fail "it has a run path"
! grep NEEDED dynamic.txt | grep -vE 'lib(c|m)\.so|ld-linux|lib(a|ub|t)san' || fail "it needs more than the C library"

[[ $(getconf GNU_LIBC_VERSION) == "glibc 2.3"[4-6] ]] || skip "a newer C library adds symbols of its own"
readelf --version-info "$build/moesim-calibrate" >versions.txt
! grep -E 'GLIBC_2\.(3[5-9]|[4-9][0-9])' versions.txt || fail "it needs a newer C library than RHEL 9's"
