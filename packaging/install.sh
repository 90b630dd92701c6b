#!/bin/sh
# Installs or upgrades ovsagent on the router that it runs on:
#
#   sh install.sh ovsagent-VERSION-CPU.tar.gz    (with its .sha256 beside it)
#
# The old version stays on flash until the new one is healthy. If the power fails before that,
# the init script runs this script with --undo at the next boot.
set -u
umask 022

SERVICE=/etc/init.d/ovsagent
CONFIG=/etc/ovsagent.jsonc
# Holds new/, old/ and the list of added files. While undo.sh is there, the upgrade is unproven.
WORK=/usr/lib/ovsagent.upgrade
PARTS="/usr/lib/ovsagent /usr/bin/ovsagent /lib/upgrade/keep.d/ovsagent $SERVICE"

say() {
	logger -t ovsagent-install "$1" 2>/dev/null
	echo "$1"
}

fail() {
	say "$1" >&2
	[ -e $WORK/undo.sh ] || rm -rf $WORK
	exit 1
}

verify() {
	[ -f "$1" ] || fail "$1 does not exist."
	[ -f "$1.sha256" ] || fail "$1.sha256 is missing: copy it along with the package."
	read -r expected _ <"$1.sha256"
	actual=$(sha256sum <"$1")
	[ "${actual%% *}" = "$expected" ] || fail "$1 is damaged: its checksum does not match."
}

unpack() {
	rm -rf $WORK
	{ mkdir -p $WORK/new && tar -xzf - -C $WORK/new <"$1"; } ||
		fail "Cannot unpack the package; is the flash full? Nothing was changed."
	cpu=$(cat $WORK/new/usr/lib/ovsagent/cpu) || fail "$1 is not a package of ovsagent."
	[ "$cpu" = "$(uname -m)" ] || fail "This package is for $cpu, but the CPU is $(uname -m)."
}

# Writes down all that undo needs, before anything is touched.
prepare_undo() {
	: >$WORK/added || return
	for part in $PARTS $CONFIG; do
		mkdir -p "${part%/*}" "$WORK/old${part%/*}" || return
		[ -e "$part" ] || echo "$part" >>$WORK/added || return
	done
	cp "$0" $WORK/undo.draft && sync && mv $WORK/undo.draft $WORK/undo.sh && sync
}

swap() {
	for part in $PARTS; do
		if [ "$part" = $SERVICE ] && [ -e "$part" ]; then
			# It must exist at every instant, since it is what recovers from a power cut.
			cp -p "$part" $WORK/service && sync && mv $WORK/service "$WORK/old$part" || return
		elif [ -e "$part" ]; then
			mv "$part" "$WORK/old$part" || return
		fi
		mv "$WORK/new$part" "$part" || return
	done
	[ -e $CONFIG ] || mv "$WORK/new$CONFIG" $CONFIG || return
	! is_first_install || $SERVICE enable || return
	sync
}

is_first_install() {
	grep -qx $SERVICE $WORK/added
}

# May itself be cut off and run again.
undo() {
	! is_first_install || rm -f /etc/rc.d/[SK][0-9][0-9]ovsagent
	for part in $PARTS $CONFIG; do
		if [ -e "$WORK/old$part" ]; then
			[ ! -d "$part" ] || rm -rf "$part"
			mv "$WORK/old$part" "$part" || fail "Cannot put $part back from $WORK/old."
		elif grep -qx "$part" $WORK/added; then
			rm -rf "$part"
		fi
	done
	finish
}

finish() {
	sync
	rm -f $WORK/undo.sh
	sync
	rm -rf $WORK
}

stop_service() {
	[ ! -x $SERVICE ] || $SERVICE stop 2>/dev/null
}

start_healthy() {
	$SERVICE start && $SERVICE health
}

roll_back() {
	say "The new version is not healthy." >&2
	logread -e ovsagent 2>/dev/null | tail -n 10 >&2
	stop_service
	undo
	[ -x $SERVICE ] || fail "It has been removed again."
	start_healthy || fail "The old version is back, but it is not healthy either."
	fail "The old version is back and running: $(/usr/bin/ovsagent --version)"
}

if [ $# != 1 ] || [ "$1" = --help ]; then
	echo "Usage: sh install.sh ovsagent-VERSION-CPU.tar.gz" >&2
	exit 2
fi

# Restarting the agent may cut the connection that this runs over.
trap '' HUP PIPE
mkdir -p /var/lock
exec 9>/var/lock/ovsagent-install.lock || exit
if ! flock -n 9; then
	echo "Another installation of ovsagent is under way." >&2
	exit 1
fi

# What is started from here must not hold the lock after this script has ended.
{
	if [ -e $WORK/undo.sh ]; then
		say "Undoing an installation that was cut off."
		[ "$1" = --undo ] || stop_service
		undo
		[ "$1" = --undo ] || [ ! -x $SERVICE ] || $SERVICE start
	fi
	[ "$1" != --undo ] || exit 0

	verify "$1"
	unpack "$1"
	prepare_undo || fail "Cannot write to $WORK; is the flash full? Nothing was changed."
	say "Starting the new version."
	stop_service
	{ swap && start_healthy; } || roll_back
	finish
	say "Installed and healthy: $(/usr/bin/ovsagent --version)"
} 9>&-
