#!/bin/sh
# Stands in for OpenWrt's rc.common and procd, with the habits that an init script must allow for:
# `start` returns before the program is ready, `stop` before it has gone, and `reload` is `start`,
# which restarts the instances that differ and stops those that are no longer named.
# What the script asked for an instance is kept in /var/run/procd/INSTANCE/params.
initscript=$1
action=$2
shift 2
state=/var/run/procd
wanted=/var/run/procd.wanted

procd_open_instance() { params=$wanted/${1:-instance1}; }
procd_set_param() {
	echo "$*" >>"$params"
	[ "$1" != file ] || md5sum "$2" >>"$params"
}
procd_close_instance() { :; }

# shellcheck disable=SC2034 # `eval` reads the value.
read_params() {
	env='' respawn='' pidfile=/dev/null nice=0 stdout='' term_timeout=5
	while read -r key value; do
		case $key in
		command | env | respawn | pidfile | nice | stdout | term_timeout) eval "$key=\$value" ;;
		esac
	done <"$1/params"
}

# shellcheck disable=SC2086,SC2154 # The command and the environment are lists of words.
run_once() {
	tag=${command%% *}
	tag=${tag##*/}
	# For stdout, procd preloads a library that a glibc program cannot take.
	{
		env -i PATH="$PATH" HOME=/ ${stdout:+LD_PRELOAD=/lib/libsetlbf.so} $env $command 2>&3 &
		echo $! >"$1/pid"
		echo $! >"$pidfile"
		[ "$nice" = 0 ] || busybox renice "$nice" -p $!
	} 3>"$1/stderr" >"$1/stdout" &
	busybox logger -t "$tag" -p daemon.err <"$1/stderr" &
	busybox logger -t "$tag" -p daemon.info <"$1/stdout"
	wait
}

supervise() {
	cd /
	while run_once "$1" && [ -n "$respawn" ]; do
		pause=${respawn#* }
		sleep "${pause%% *}"
	done
}

start_instance() {
	mkdir -p "$1"
	cp "$wanted/${1##*/}" "$1/params"
	mkfifo "$1/stdout" "$1/stderr"
	read_params "$1"
	(supervise "$1") </dev/null >/dev/null 2>&1 &
	echo $! >"$1/supervisor"
	until [ -s "$1/pid" ]; do busybox usleep 10000; done
}

stop_instance() {
	read_params "$1"
	read -r pid <"$1/pid"
	kill "$(cat "$1/supervisor")" "$pid" 2>/dev/null
	(busybox sleep "$term_timeout" && kill -KILL "$pid") </dev/null >/dev/null 2>&1 &
	rm -r "$1"
	[ "$pidfile" = /dev/null ] || rm -f "$pidfile"
}

start() {
	rm -rf $wanted
	mkdir $wanted
	start_service "$@"
	for instance in "$state"/*; do
		[ -d "$instance" ] || continue
		cmp -s "$instance/params" "$wanted/${instance##*/}" || stop_instance "$instance"
	done
	for params in "$wanted"/*; do
		[ -d "$state/${params##*/}" ] || start_instance "$state/${params##*/}"
	done
	service_started
}

stop() {
	stop_service "$@"
	for instance in "$state"/${1:-*}; do
		[ ! -d "$instance" ] || stop_instance "$instance"
	done
	service_stopped
}

boot() { start "$@"; }
reload() { start "$@"; }
restart() {
	stop "$@"
	start "$@"
}
enable() {
	ln -sf ../init.d/ovsagent "/etc/rc.d/S${START}ovsagent"
	ln -sf ../init.d/ovsagent "/etc/rc.d/K${STOP}ovsagent"
}

# shellcheck source=/dev/null
. "$initscript"
"$action" "$@"
