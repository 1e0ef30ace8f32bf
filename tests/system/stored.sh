#!/usr/bin/env bash
# Scenarios, results, profiles and a sweep's folder that version 0.1.0 stored still open whole.
# shellcheck source=tests/system/common.sh
source "$(dirname "$0")/common.sh"
need python3 xz

tar --extract --file "$root/tests/released/stored/0.1.0.tar.xz"
python3 "$root/tests/released/stored/check.py" "$moesim"
