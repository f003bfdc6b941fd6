#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# probe.sh PROBES OUTPUT COMPILER...: define HAVE_X for each probe X that compiles.
# One compiler run answers them all, because each probe's errors carry its name as a file name.
set -eu
probes=$1
output=$2
shift 2

log=$(LC_ALL=C "$@" -fsyntax-only -fdiagnostics-color=never -Wno-unused -Wno-error \
	-Werror=implicit-function-declaration -Werror=incompatible-pointer-types \
	-Werror=int-conversion "$probes" 2>&1) || true

failed() {
	printf '%s\n' "$log" | grep -q "^$1:[0-9:]* error"
}

# A broken compiler must not be mistaken for a kernel that has every API, or none.
if failed ALWAYS || ! failed NEVER; then
	printf '%s\n%s\n' "$log" "$probes: the compile probes cannot run with this compiler" >&2
	exit 1
fi

for name in $(sed -n 's/^#line 1 "\(HAVE_.*\)"$/\1/p' "$probes"); do
	failed "$name" || echo "#define $name 1"
done > "$output"
