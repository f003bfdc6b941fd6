#!/bin/bash
# A stand-in device compiler. It insists on its vendor's flags, then builds for HOST.
set -eu
if [ "$1" = --help ]; then
	echo "  ${STANDIN_HELP---cuda-device-only}  Compile for the device only"
	exit
fi
for flag in @DEMANDED@; do
	[[ " $* " == *" $flag "* ]] || { echo "missing $flag" >&2; exit 1; }
done
kept=()
for word; do
	case $word in
	-DTUTTI_USE_*) ;;
	-I* | -D* | -std=*) kept+=("$word") ;;
	*.cu) unit=$word ;;
	esac
done
{
	cat "$unit"
	sed -n 's/^extern "C" TUTTI_GLOBAL void \([a-z_]*\)(.*/TUTTI_HOST_EXPORT(\1)/p' "include0/$unit"
} | g++ -x c++ -shared -fPIC -fvisibility=hidden -DTUTTI_USE_HOST "${kept[@]}" - -o image
