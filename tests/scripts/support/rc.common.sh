#!/bin/sh
# Stands in for OpenWrt's rc.common and procd, with the habits that an init script must allow for:
# `start` returns before the program is ready, `stop` before it has gone, and `reload` is `start`.
# What the script asked of procd is kept in /var/run/procd.params, and stderr in /tmp/log.
script=$1
action=$2
name=$(basename "$(readlink -f "$script")")
params=/var/run/procd.params
supervisor=/var/run/procd.supervisor

procd_open_instance() { : >$params; }
procd_set_param() { echo "$*" >>$params; }
procd_close_instance() { :; }
param() { sed -n "s/^$1 //p" $params; }

supervise() {
	while :; do
		# shellcheck disable=SC2046 # Both are lists of words.
		env -i PATH="$PATH" HOME=/ $(param env) $(param command) 2>>/tmp/log &
		echo $! >"$(param pidfile)"
		wait $!
		[ -n "$(param respawn)" ] || return
		sleep 1
	done
}

start() {
	start_service
	if [ ! -e $supervisor ]; then
		rm -f "$(param pidfile)"
		(cd / && supervise) </dev/null >/dev/null 2>&1 &
		echo $! >$supervisor
		until [ -s "$(param pidfile)" ]; do sleep 1; done
	fi
	service_started
}

stop() {
	stop_service
	pid=
	if [ -e $supervisor ]; then
		kill "$(cat $supervisor)"
		pid=$(cat "$(param pidfile)")
		rm $supervisor "$(param pidfile)"
	fi
	if [ -n "$pid" ]; then
		kill "$pid" 2>/dev/null
		(busybox sleep "$(param term_timeout)" && kill -KILL "$pid") </dev/null >/dev/null 2>&1 &
	fi
	service_stopped
}

boot() { start; }
reload() { start; }
restart() {
	stop
	start
}
enable() {
	ln -sf "../init.d/$name" "/etc/rc.d/S$START$name"
	ln -sf "../init.d/$name" "/etc/rc.d/K$STOP$name"
}

# shellcheck source=/dev/null
. "$script"
"$action"
