#!/bin/sh
# Runs ovsagent's bundle on its Deno runtime. It uses only builtins: a fork would slow each call.
program=@PROGRAM@
runtimes=@RUNTIME@/bin
cache=@CACHE@

heap_mb=${OVSAGENT_HEAP_MB:-@HEAP_MB@}
case $heap_mb in
*[!0-9]* | 0* | ? | ??????*)
	echo "ovsagent: OVSAGENT_HEAP_MB must be a number of MiB from 10 to 99999" >&2
	exit 2
	;;
esac

tool=
for word; do
	case $tool:$word in
	--config:* | *:--config=*) tool= ;;
	*:--config) tool=$word ;;
	*) tool=$word && break ;;
	esac
done

# The agent keeps its cap. Any other command, and a manager, may take half of the available memory.
if [ -z "$OVSAGENT_HEAP_MB" ] && [ "$tool" != serve ] && [ "$tool" != self-test ] &&
	[ -r /proc/meminfo ]; then
	while read -r name kib _; do
		[ "$name" = MemAvailable: ] || continue
		[ $((kib / 2048)) -le "$heap_mb" ] || heap_mb=$((kib / 2048))
		break
	done </proc/meminfo
fi

# The runtime has a link for each tool, so that the program and pidof see the name that was typed.
runtime=$runtimes/${0##*/}
[ -x "$runtime" ] || runtime=$runtimes/ovsagent

# On a router the agent starts with an empty cache, and filling it would only slow the boot. The
# self-test must take the same path.
no_cache=
if [ -n "$cache" ] && { [ "$tool" = serve ] || [ "$tool" = self-test ]; }; then
	no_cache=--no-code-cache
	cache=/dev/null
fi

# A router's cache is empty after each boot. A tool that scripts call often then runs once with
# $OVSAGENT_WARM_UP, which caches every function that it compiles. See loader.js.
name=${runtime##*/}
[ "$name" != ovsagent ] || name=$tool
case $name in
ovsh | osps | status | flow)
	if [ -d "$cache" ] && [ ! -e "$cache/warm-$name" ] && true 2>/dev/null >"$cache/warm-$name"; then
		export OVSAGENT_WARM_UP=1
	fi
	;;
esac

[ -z "$cache" ] || export DENO_DIR="$cache"
export DENO_NO_UPDATE_CHECK=1 NO_COLOR=1
exec "$runtime" run --allow-all --no-config --no-lock --no-npm --no-remote $no_cache \
	--v8-flags="@V8_FLAGS@" "$program/ovsagent.js" "$@"
