#!/bin/sh
# Installs or upgrades ovsagent on the router that it runs on; see USAGE.
#
# Each version has folders of its own in $LIBRARY. The new one is tried from there, while the old
# one is neither moved, copied nor changed: on an overlay, a move can be a copy. Only once the new
# one is proven do a few small files take the place of the old ones. After a power cut, the init
# script runs this script with --undo, which drops an unproven version and completes a proven one.
set -u
umask 022

USAGE="Usage: sh install.sh [--remove-old] TARBALL...
Give the whole package, or the program, with the runtime if the router lacks it. Each needs its
.sha256 beside it. --remove-old makes room by removing the old version first: there is no way back."

SERVICE=/etc/init.d/ovsagent
COMMAND=/usr/bin/ovsagent
CONFIG=/etc/ovsagent.jsonc
LIBRARY=/usr/lib/ovsagent
# Holds new/, the list of added paths, and in the end `proven`. undo.sh is there until all is done.
WORK=/usr/lib/ovsagent.upgrade
NEW=$WORK/new
SMALL_FILES="$LIBRARY/cpu /lib/upgrade/keep.d/ovsagent $COMMAND $SERVICE"
CODE_CACHE=/var/run/ovsagent.cache
# A version is refused for a problem of these kinds, unless the old one had that kind too.
FAULT_KINDS="restore persist enforce"
CHUNK_KIB=1024
# A chunk of a package unpacks to at most this many times its size.
MOST_EXPANSION=5

say() {
	logger -t ovsagent-install "$1" 2>/dev/null
	echo "$1"
}

fail() {
	say "$1" >&2
	exit 1
}

# ---- What the router has. Sizes are in KiB.

free_kib() {
	# Counted from the end: a long device name takes a line of its own.
	df -k "$1" | awk 'END { print $(NF - 2) }'
}

used_kib() {
	du -sk "$@" 2>/dev/null | awk '{ sum += $1 } END { print sum + 0 }'
}

# What an installation must leave free. To prune a store, the agent writes a second copy of it.
reserve_kib() {
	state=$(sed -n 's/^[^/]*"stateDir" *: *"\([^"]*\)".*/\1/p' $CONFIG 2>/dev/null | tail -n 1)
	echo $((2048 + 2 * $(cd /etc && used_kib "${state:-ovsagent/state}")))
}

# Whether a folder has a program or a runtime. opkg leaves empty ones behind.
is_filled() {
	[ -e "$1/ovsagent" ] || [ -e "$1/glibc/libc.so.6" ]
}

# What an installation that was cut off has added, and the next one first removes.
unproven_folders() {
	[ ! -e $WORK/undo.sh ] || [ -e $WORK/proven ] || grep "^$LIBRARY/" $WORK/added
}

installed_folders() {
	for folder in "$LIBRARY"/*-*; do
		! is_filled "$folder" || unproven_folders | grep -qxF "$folder" || echo "${folder##*/}"
	done
}

# Release 0.1.0 has its runtime in $LIBRARY itself. Prints the name that its folder would have.
unnamed_runtime() {
	[ ! -x $LIBRARY/bin/ovsagent ] ||
		echo "runtime-2.9.6-$(cat $LIBRARY/glibc/* | sha256sum | cut -c 1-8)"
}

# For `deno task deploy`. Changes nothing.
survey() {
	upper=
	[ ! -d /overlay/upper ] || upper=/overlay/upper
	echo "machine=$(uname -m)"
	echo "user=$(id -u)"
	echo "flash=$(free_kib /usr/lib)"
	echo "tmp=$(free_kib /tmp)"
	echo "ram=$(awk '/^MemAvailable:/ { print $2 }' /proc/meminfo)"
	echo "reserve=$(reserve_kib)"
	# shellcheck disable=SC2046 # Their names have no spaces.
	echo "leftover=$(used_kib $WORK $(unproven_folders))"
	echo "removable=$(used_kib "$upper$LIBRARY" "$upper$COMMAND")"
	echo "folders=$({ installed_folders && unnamed_runtime; } | tr '\n' ' ')"
	! grep -qE '^[^ ]+ /(overlay)? (ubifs|jffs2) ' /proc/mounts || echo compresses=yes
	[ ! -f /etc/rc.common ] || echo procd=yes
	[ ! -e $COMMAND ] || echo installed=yes
	! ls /etc/ovsagent/managers/*/main.ts >/dev/null 2>&1 || echo typescript=yes
	[ ! -e /usr/lib/opkg/info/ovsagent.control ] || echo manager=opkg
	[ ! -e /lib/apk/packages/ovsagent.list ] || echo manager=apk
}

# ---- Staging, beside the old version, which goes on running.

verify() {
	[ -f "$1" ] || fail "$1 does not exist."
	[ -f "$1.sha256" ] || fail "$1.sha256 is missing: copy it along with the package."
	read -r expected _ <"$1.sha256"
	actual=$(sha256sum <"$1")
	[ "${actual%% *}" = "$expected" ] || fail "$1 is damaged: its checksum does not match."
}

remove_old() {
	files=$(for tarball; do tar -tzf "$tarball"; done)
	for needed in $COMMAND "/glibc/ld-linux-$(uname -m | tr _ -)"; do
		echo "$files" | grep -qF "$needed" ||
			fail "--remove-old needs both a program and a runtime for $(uname -m). Nothing was changed."
	done
	say "Removing the old version."
	[ ! -x $SERVICE ] || $SERVICE stop 2>/dev/null
	rm -rf /etc/rc.d/[SK][0-9][0-9]ovsagent $SERVICE $COMMAND $LIBRARY
	sync
}

refuse() {
	discard
	fail "$1 $aftermath"
}

begin() {
	rm -rf $WORK
	mkdir -p $NEW && touch $WORK/added && cp "$0" $WORK/undo.draft && sync &&
		mv $WORK/undo.draft $WORK/undo.sh && sync
}

# Notes a path for `discard` to remove, before it is made.
will_add() {
	echo "$1" >>$WORK/added && sync
}

has_room_for() {
	[ "$(free_kib $WORK)" -ge "$1" ] && return
	# A file system that compresses counts data at its full size until it is written.
	sync
	[ "$(free_kib $WORK)" -ge "$1" ]
}

# Prints a file in chunks, and stops short before one could eat into the reserve.
feed() {
	left=$(($(wc -c <"$1") / 1024 + 1))
	chunk=0
	while [ $left -gt 0 ]; do
		if ! has_room_for $((reserve + MOST_EXPANSION * (left < CHUNK_KIB ? left : CHUNK_KIB))); then
			echo "it does not fit on the flash beside the $reserve KiB kept for the stores" >&2
			return
		fi
		dd if="$1" bs=${CHUNK_KIB}k skip=$chunk count=1 2>/dev/null
		left=$((left - CHUNK_KIB))
		chunk=$((chunk + 1))
	done
}

# Unpacks a tarball, but for the folders in $WORK/present.
unpack_one() {
	wanted=.
	if [ -s $WORK/present ]; then
		wanted=$(tar -tzf "$1" | grep -v '/$' | grep -vFf $WORK/present) || return 0
	fi
	# shellcheck disable=SC2086 # A package's file names have no spaces.
	feed "$1" | tar -xzf - -C $NEW $wanted
}

unpack() {
	reserve=$(reserve_kib)
	unnamed=$(unnamed_runtime)
	for name in $(installed_folders) $unnamed; do echo "$LIBRARY/$name/"; done >$WORK/present
	for tarball; do
		reason=$(unpack_one "$tarball" 2>&1) ||
			refuse "Cannot unpack the package: $(echo "$reason" | head -n 1)."
	done
	[ -f $NEW$LIBRARY/cpu ] || refuse "ovsagent's program is not in what you gave."
	[ -L $NEW$COMMAND ] || refuse "This package is of an earlier release: use its own install.sh."
	read -r cpu <$NEW$LIBRARY/cpu
	[ "$cpu" = "$(uname -m)" ] || refuse "This package is for $cpu, but the CPU is $(uname -m)."
}

place_folders() {
	[ -d $LIBRARY ] || { will_add $LIBRARY && mkdir $LIBRARY; } || return
	for folder in "$NEW$LIBRARY"/*-*; do
		[ -d "$folder" ] || continue
		place=$LIBRARY/${folder##*/}
		will_add "$place" && rm -rf "$place" && mv "$folder" "$place" || return
	done
	program=/usr/bin/$(readlink $NEW$COMMAND)
	read -r runtime <"${program%/*}/runtime"
	if [ "$runtime" = "$unnamed" ] && [ ! -e "$LIBRARY/$runtime" ]; then
		will_add "$LIBRARY/$runtime" && ln -s . "$LIBRARY/$runtime" || return
	fi
	[ -e $CONFIG ] || { will_add $CONFIG && mv $NEW$CONFIG $CONFIG; } || return
	is_filled "$LIBRARY/$runtime" ||
		refuse "The router lacks this program's runtime: also give ovsagent-$runtime-$cpu.tar.gz."
}

# ---- The trial.

# Prints the kinds of problem that the running agent has. Fails if it does not answer.
problem_kinds() {
	status=$("$program" status --json 2>/dev/null) || return
	case $status in *'"problemKinds":'*)
		echo "$status" | sed 's/.*"problemKinds":\[\([^]]*\)\].*/\1/' | tr '",' '  '
		return
		;;
	esac
	# Release 0.1.0 shows the same faults in other ways.
	! echo "$status" | grep -qF '"problems":[{' || echo restore
	! echo "$status" | grep -qF '"healthy":false' || echo persist
	! echo "$status" | grep -qE '"refusedRules":[1-9]|"state":"failed"' || echo enforce
}

# A version that cannot run does nothing that the new one has to match.
old_problem_kinds() {
	[ -x $SERVICE ] && { problem_kinds || { $SERVICE start >&2 && problem_kinds; }; } && return
	echo "$FAULT_KINDS"
}

is_new_version_good() {
	$NEW$SERVICE start && $NEW$SERVICE health && kinds=$(problem_kinds) || return
	[ -z "$kinds" ] || "$program" status | sed -n '/^socket /q; 2,$s/^.\{12\} /Warning: /p' >&2
	for kind in $FAULT_KINDS; do
		if echo "$kinds" | grep -qw "$kind" && ! echo "$old_kinds" | grep -qw "$kind"; then
			say "The new version cannot $kind all that the old one could." >&2
			return 1
		fi
	done
}

roll_back() {
	say "The new version is not healthy." >&2
	logread -e ovsagent 2>/dev/null | tail -n 10 >&2
	if [ ! -x $SERVICE ]; then
		$NEW$SERVICE detach 2>/dev/null
		discard
		fail "It has been removed again."
	fi
	$NEW$SERVICE stop 2>/dev/null
	discard
	{ $SERVICE start && $SERVICE health; } ||
		fail "The old version is back, but it is not healthy either."
	fail "The old version is back and running: $($COMMAND --version)"
}

# ---- The two ends. Each may be cut off and run again.

discard() {
	[ ! -e $WORK/added ] || while read -r path; do rm -rf "$path"; done <$WORK/added
	end
}

commit() {
	# The init script must exist at every instant, since it is what recovers from a power cut.
	for file in $SMALL_FILES; do
		[ -e "$NEW$file" ] || [ -L "$NEW$file" ] || continue
		mkdir -p "${file%/*}" && mv "$NEW$file" "$file" || return
	done
	[ ! -e $WORK/first ] || $SERVICE enable || return
	sync
	remove_other_versions
	end
}

remove_other_versions() {
	folder=$(readlink -f $COMMAND)
	folder=${folder%/*}
	read -r runtime <"$folder/runtime" || return
	used=" cpu ${folder##*/} $runtime "
	[ ! -L "$LIBRARY/$runtime" ] || used="$used bin glibc licences "
	for path in "$LIBRARY"/*; do
		case $used in *" ${path##*/} "*) ;; *) rm -rf "$path" ;; esac
	done
}

end() {
	sync
	rm -f $WORK/undo.sh
	sync
	rm -rf $WORK
}

recover() {
	if [ -e $WORK/proven ]; then
		say "Completing an installation that was cut off."
		commit || fail "Cannot put the new version's files in place."
	else
		say "Undoing an installation that was cut off."
		discard
	fi
}

install() {
	aftermath="Nothing was changed."
	removes_old=false
	if [ "$1" = --remove-old ]; then
		removes_old=true
		shift
	fi
	for tarball; do verify "$tarball"; done
	if [ -e $WORK/undo.sh ]; then
		# The version on trial may still be running.
		for script in $SERVICE $NEW$SERVICE; do [ ! -x "$script" ] || "$script" stop 2>/dev/null; done
		recover
		[ ! -x $SERVICE ] || $SERVICE start
	fi
	if $removes_old; then
		remove_old "$@"
		aftermath="No version is installed now; the configuration and the stores are kept."
	fi

	begin || refuse "Cannot write to $WORK; is the flash full?"
	unpack "$@"
	place_folders || refuse "Cannot write to $LIBRARY; is the flash full?"
	[ -x $SERVICE ] || touch $WORK/first || refuse "Cannot write to $WORK; is the flash full?"
	# It would keep every version's code, in RAM.
	rm -rf $CODE_CACHE
	$NEW$SERVICE check || refuse "The new version does not accept the configuration, or cannot run."
	old_kinds=$(old_problem_kinds)

	say "Starting the new version."
	[ ! -x $SERVICE ] || $SERVICE stop 2>/dev/null
	{ is_new_version_good && sync && touch $WORK/proven && sync; } || roll_back
	commit || fail "The new version runs, but the next boot must put the rest of its files in place."
	say "Installed and healthy: $($COMMAND --version)"
}

case ${1:---help} in
--survey)
	survey
	exit 0
	;;
--undo | --remove-old) ;;
-*)
	echo "$USAGE" >&2
	exit 2
	;;
esac

# Restarting the agent may cut the connection that this runs over.
trap '' HUP PIPE
unset OVSAGENT_CONFIG
mkdir -p /var/lock
exec 9>/var/lock/ovsagent-install.lock || exit
if ! flock -n 9; then
	echo "Another installation of ovsagent is under way." >&2
	exit 1
fi

# What is started from here must not hold the lock after this script has ended.
{
	if [ "$1" != --undo ]; then
		install "$@"
	elif [ -e $WORK/undo.sh ]; then
		recover
	fi
} 9>&-
