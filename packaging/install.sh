#!/bin/sh
# Installs or upgrades ovsagent on the router that it runs on; see USAGE.
#
# Each version has its own folders in $LIBRARY. The new version is tried from there, and the old one
# is not moved, copied or changed, because on an overlay a move can be a copy. Only when the new
# version has passed its trial do a few small files replace the old ones. After a power cut, the
# init script runs this script with --undo, which removes a version that had not passed, and
# finishes installing one that had.
set -u
umask 022

USAGE="Usage: sh install.sh [--remove-old] TARBALL...
Name the whole package, or the program, with the runtime if the router lacks it. Each needs its
.sha256 beside it. --remove-old frees flash by removing the old version first, with no rollback.
The exit status is 3 if a compiled binary fails its self-test: install the split form then.
If /etc/ovsagent.jsonc.new exists, the new version is tried with it, and keeps it if it passes."

SERVICE=/etc/init.d/ovsagent
COMMAND=/usr/bin/ovsagent
CONFIG=/etc/ovsagent.jsonc
NEW_CONFIG=$CONFIG.new
LIBRARY=/usr/lib/ovsagent
# Contains new/ (the staged files), `added` (the paths to remove on failure), `new-config` (the
# checksum of $NEW_CONFIG, if the trial uses that), and `proven` once the trial has passed. It has
# undo.sh, a copy of this script, for as long as an installation is under way.
WORK=/usr/lib/ovsagent.upgrade
NEW=$WORK/new
SMALL_FILES="$LIBRARY/cpu /lib/upgrade/keep.d/ovsagent $COMMAND $SERVICE"
PAGE_FILES="/usr/share/luci/menu.d/luci-app-ovsagent.json /usr/share/rpcd/acl.d/luci-app-ovsagent.json
	/www/luci-static/resources/ovsagent /www/luci-static/resources/view/ovsagent"
CODE_CACHE=/var/run/ovsagent.cache
# The old version's last status. The init script compares the new version with it.
BASELINE=/var/run/ovsagent.baseline
COMPILED_FORM_FAILED=3
ELF_HEADER_BYTES=64
CHUNK_KIB=1024
# A chunk of a package unpacks to at most this many times its size.
MOST_EXPANSION=5

say() {
	logger -t ovsagent-install "$1" 2>/dev/null
	echo "$1"
}

# fail MESSAGE [STATUS]
fail() {
	say "$1" >&2
	exit "${2:-1}"
}

# ---- What the router has. Sizes are in KiB.

free_kib() {
	# The field is counted from the end, because a long device name takes a line of its own.
	df -k "$1" | awk 'END { print $(NF - 2) }'
}

used_kib() {
	du -sk "$@" 2>/dev/null | awk '{ sum += $1 } END { print sum + 0 }'
}

# reserve_kib PROGRAM: the flash that an installation must leave free. To prune a store, the agent
# writes a second copy of it. If PROGRAM cannot say where the stores are, the default place is used.
reserve_kib() {
	state=$("$1" serve --print-state-dir 2>/dev/null </dev/null) || state=
	echo $((2048 + 2 * $(used_kib "${state:-/etc/ovsagent/state}")))
}

# Whether a folder has a program or a runtime. opkg leaves empty ones behind.
is_filled() {
	[ -e "$1/ovsagent" ] || [ -e "$1/glibc/libc.so.6" ]
}

# The folders that an interrupted installation added. The next installation removes them first.
unproven_folders() {
	[ ! -e $WORK/undo.sh ] || [ -e $WORK/proven ] || grep "^$LIBRARY/" $WORK/added
}

installed_folders() {
	for folder in "$LIBRARY"/*-*; do
		! is_filled "$folder" || unproven_folders | grep -qxF "$folder" || echo "${folder##*/}"
	done
}

installed_program_folder() {
	path=$(readlink -f $COMMAND)
	echo "${path%/*}"
}

# Prints facts about the router for `deno task deploy`, and changes nothing.
survey() {
	upper=
	[ ! -d /overlay/upper ] || upper=/overlay/upper
	echo "machine=$(uname -m)"
	echo "user=$(id -u)"
	echo "flash=$(free_kib /usr/lib)"
	echo "size=$(df -k /usr/lib | awk 'END { print $(NF - 4) }')"
	echo "tmp=$(free_kib /tmp)"
	echo "ram=$(awk '/^MemAvailable:/ { print $2 }' /proc/meminfo)"
	echo "reserve=$(reserve_kib $COMMAND)"
	# shellcheck disable=SC2046 # Their names have no spaces.
	echo "leftover=$(used_kib $WORK $(unproven_folders))"
	echo "removable=$(used_kib "$upper$LIBRARY" "$upper$COMMAND")"
	echo "folders=$(installed_folders | tr '\n' ' ')"
	echo "base=$(cat "$(installed_program_folder)/base" 2>/dev/null)"
	! grep -qE '^[^ ]+ /(overlay)? (ubifs|jffs2) ' /proc/mounts || echo compresses=yes
	[ ! -f /etc/rc.common ] || echo procd=yes
	[ ! -e $COMMAND ] || echo installed=yes
	[ ! -e /usr/lib/opkg/info/ovsagent.control ] || echo manager=opkg
	[ ! -e /lib/apk/packages/ovsagent.list ] || echo manager=apk
}

# ---- Staging the new version, while the old one keeps running.

matches_checksum() {
	read -r expected _ <"$1.sha256"
	actual=$(sha256sum <"$1")
	[ "${actual%% *}" = "$expected" ]
}

verify() {
	[ -f "$1" ] || fail "$1 does not exist."
	[ -f "$1.sha256" ] || fail "$1.sha256 is missing: copy it along with the package."
	matches_checksum "$1" || fail "$1 is damaged: its checksum does not match."
}

remove_old() {
	files=$(for tarball; do tar -tzf "$tarball"; done)
	for needed in $COMMAND "/glibc/ld-linux-$(uname -m | tr _ -)"; do
		echo "$files" | grep -qF "$needed" ||
			fail "--remove-old needs both a program and a runtime for $(uname -m). Nothing was changed."
	done
	say "Removing the old version."
	[ ! -x $SERVICE ] || $SERVICE stop 2>/dev/null
	# shellcheck disable=SC2086 # It is a list.
	rm -rf /etc/rc.d/[SK][0-9][0-9]ovsagent $SERVICE $COMMAND $LIBRARY $PAGE_FILES
	sync
}

# refuse MESSAGE [STATUS]: removes the staged version, and fails.
refuse() {
	discard
	fail "$1 $aftermath" "${2:-1}"
}

begin() {
	rm -rf $WORK
	mkdir -p $NEW && touch $WORK/added && cp "$0" $WORK/undo.draft && sync &&
		mv $WORK/undo.draft $WORK/undo.sh && sync
}

# Records a path for `discard` to remove. Call it before creating the path.
will_add() {
	echo "$1" >>$WORK/added && sync
}

has_free_kib() {
	[ "$(free_kib $WORK)" -ge "$1" ] && return
	# A file system that compresses counts data at its full size until it is written.
	sync
	[ "$(free_kib $WORK)" -ge "$1" ]
}

why_too_large() {
	echo "it does not fit on the flash beside the $reserve KiB kept for the stores"
}

# Prints a file in chunks. It stops early if unpacking the next chunk could use the reserve.
feed() {
	left=$(($(wc -c <"$1") / 1024 + 1))
	chunk=0
	while [ $left -gt 0 ]; do
		if ! has_free_kib $((reserve + MOST_EXPANSION * (left < CHUNK_KIB ? left : CHUNK_KIB))); then
			why_too_large >&2
			return
		fi
		dd if="$1" bs=${CHUNK_KIB}k skip=$chunk count=1 2>/dev/null
		left=$((left - CHUNK_KIB))
		chunk=$((chunk + 1))
	done
}

# Unpacks a tarball, except for the folders listed in $WORK/present.
unpack_one() {
	wanted=.
	if [ -s $WORK/present ]; then
		wanted=$(tar -tzf "$1" | grep -v '/$' | grep -vFf $WORK/present) || return 0
	fi
	# shellcheck disable=SC2086 # A package's file names have no spaces.
	feed "$1" | tar -xzf - -C $NEW $wanted
}

unpack() {
	for name in $(installed_folders); do echo "$LIBRARY/$name/"; done >$WORK/present
	for tarball; do
		reason=$(unpack_one "$tarball" 2>&1) ||
			refuse "Cannot unpack the package: $(echo "$reason" | head -n 1)."
	done
	[ -L $NEW$COMMAND ] || refuse "None of these tarballs contains ovsagent's program."
	read -r cpu <$NEW$LIBRARY/cpu
	[ "$cpu" = "$(uname -m)" ] || refuse "This package is for $cpu, but the CPU is $(uname -m)."
}

# For a small upgrade, `deploy` sends only the header and the tail of a compiled binary. The part
# between them is copied from the installed binary (scripts/build/binary_patch.ts).
join_binary() {
	binary=$NEW/usr/bin/$(readlink $NEW$COMMAND)
	[ -f "$binary.tail" ] || return 0
	read -r base_end _ <"${binary%/*}/base"
	reason=$({
		cat "$binary.head"
		feed $COMMAND | head -c "$base_end" | tail -c +$((ELF_HEADER_BYTES + 1))
		cat "$binary.tail"
	} 2>&1 >"$binary")
	reason=$(echo "${reason:-the installed one is damaged, so use --remove-old}" | head -n 1)
	matches_checksum "$binary" || refuse "Cannot make the new binary: $reason."
	chmod +x "$binary"
	rm "$binary.head" "$binary.tail" "$binary.sha256"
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
	[ -e $CONFIG ] || { will_add $CONFIG && mv $NEW$CONFIG $CONFIG; } || return
	is_filled "$LIBRARY/$runtime" ||
		refuse "The router lacks this program's runtime: also name ovsagent-$runtime-$cpu.tar.gz."
}

# ---- The trial.

require_self_test() {
	$NEW$SERVICE self_test && return
	case $runtime in
	glibc-*) refuse "The compiled binary does not work on this router." $COMPILED_FORM_FAILED ;;
	*) refuse "The new version does not work on this router." ;;
	esac
}

require_config() {
	config=$CONFIG
	advice=" If the old version refuses the fix, put it in a copy named $NEW_CONFIG."
	if $NEW$SERVICE upgrade has_new_config; then
		config=$NEW_CONFIG
		advice=" Fix or remove that file."
		md5sum $NEW_CONFIG >$WORK/new-config || refuse "Cannot write to $WORK; is the flash full?"
	fi
	$NEW$SERVICE check || refuse "The new version does not accept $config.$advice"
}

save_baseline() {
	$COMMAND status --json >$BASELINE 2>/dev/null
}

# Saves the old version's status, and starts it for that if need be. If there is no old version that
# can run, the new one has nothing to match.
stop_old_version() {
	rm -f $BASELINE
	[ -x $SERVICE ] || return 0
	save_baseline || { $SERVICE start >&2 && save_baseline; } || rm -f $BASELINE
	$SERVICE stop 2>/dev/null
}

is_new_version_good() {
	$NEW$SERVICE upgrade prove || return
	[ ! -e $WORK/new-config ] || md5sum $NEW_CONFIG | cmp -s - $WORK/new-config && return
	say "$NEW_CONFIG was changed during the trial." >&2
	return 1
}

roll_back() {
	say "The new version is not healthy." >&2
	logread -e ovsagent 2>/dev/null | tail -n 10 >&2
	[ ! -e $WORK/new-config ] || say "$CONFIG is unchanged, and $NEW_CONFIG is kept." >&2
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

# ---- Discarding or committing the new version. Either may be interrupted and run again.

discard() {
	[ ! -e $WORK/added ] || while read -r path; do rm -rf "$path"; done <$WORK/added
	end
}

# The staged files of the page in LuCI. The menu comes last, because it names the others.
staged_page() {
	(cd $NEW && find www usr/share -type f) 2>/dev/null | sort -r | sed 's|^|/|'
}

commit() {
	# The init script must exist at every instant, since it is what recovers from a power cut.
	for file in $SMALL_FILES $(staged_page); do
		[ -e "$NEW$file" ] || [ -L "$NEW$file" ] || continue
		mkdir -p "${file%/*}" && mv "$NEW$file" "$file" || return
	done
	[ ! -e $WORK/first ] || $SERVICE enable || return
	[ ! -e $WORK/new-config ] || $SERVICE upgrade keep_new_config || return
	sync
	remove_other_versions
	$SERVICE upgrade show_page
	end
}

remove_other_versions() {
	folder=$(installed_program_folder)
	read -r runtime <"$folder/runtime" || return
	used=" cpu ${folder##*/} $runtime "
	# On a router that was upgraded from release 0.1.0, the runtime's folder is a link to $LIBRARY.
	[ ! -L "$LIBRARY/$runtime" ] || used="$used bin glibc licences "
	for path in "$LIBRARY"/*; do
		case $used in *" ${path##*/} "*) ;; *) rm -rf "$path" ;; esac
	done
}

end() {
	sync
	rm -f $WORK/undo.sh
	sync
	rm -rf $WORK $BASELINE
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
	reserve=$(reserve_kib $COMMAND)
	if $removes_old; then
		remove_old "$@"
		aftermath="No version is installed now; the configuration and the stores are kept."
	fi

	begin || refuse "Cannot write to $WORK; is the flash full?"
	unpack "$@"
	join_binary
	place_folders || refuse "Cannot write to $LIBRARY; is the flash full?"
	[ -x $SERVICE ] || touch $WORK/first || refuse "Cannot write to $WORK; is the flash full?"
	# Otherwise the cache would keep every version's code in RAM.
	rm -rf $CODE_CACHE
	require_self_test
	require_config
	# Until now, only the installed program, if any, could be asked where the stores are.
	reserve=$(OVSAGENT_CONFIG=$config reserve_kib "$program")
	has_free_kib "$reserve" || refuse "The package cannot be installed: $(why_too_large)."

	say "Starting the new version."
	stop_old_version
	{ is_new_version_good && sync && touch $WORK/proven && sync; } || roll_back
	commit || fail "The new version runs, but the next boot must put the rest of its files in place."
	# The agent on trial was started with a file name that is now gone, so it could not be respawned.
	[ "$config" = $CONFIG ] || $SERVICE start ||
		fail "The new version is installed, but did not restart."
	say "Installed and healthy: $($COMMAND --version)"
}

unset OVSAGENT_CONFIG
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
mkdir -p /var/lock
exec 9>/var/lock/ovsagent-install.lock || exit
if ! flock -n 9; then
	echo "Another installation of ovsagent is under way." >&2
	exit 1
fi

# Descriptor 9 is closed, so that no program started from here keeps the lock after this script
# ends.
{
	if [ "$1" != --undo ]; then
		install "$@"
	elif [ -e $WORK/undo.sh ]; then
		recover
	fi
} 9>&-
