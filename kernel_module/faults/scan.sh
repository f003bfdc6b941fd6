#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# What the build must know of the faults' sources. Usage: scan.sh names|wrapped|layers STEM FILE...
export LC_ALL=C

# Prints "STEM SYMBOL" for each wrapper, in the order of the files.
wrappers() {
	grep -H '^WRAP' "$@" | sed 's/^.*\/\([a-z0-9_]*\)\.c:WRAP[A-Z_]*(\([a-z0-9_]*\).*/\1 \2/' | uniq
}

mode=$1
shift
case $mode in
names)
	grep -oh 'seeded([^)]*' "$@" | grep -o '"[a-z0-9-]*"' | sort -u | tr '\n' ,
	;;
wrapped)
	wrappers "$@" | sed 's/.* /--wrap=/' | sort -u
	;;
layers)
	# The linker knows one wrapper for a symbol. Where several files have one, the first file's
	# is that one, and each file's REAL() is renamed to the next file's wrapper.
	stem=$1
	shift
	wrappers "$@" | awk -v me="$stem" '
		$1 == me && $2 in outer { print "-D__wrap_" $2 "=" $1 "_wraps_" $2 }
		$2 in outer && outer[$2] == me { print "-D__real_" $2 "=" $1 "_wraps_" $2 }
		{ outer[$2] = $1 }'
	;;
esac
