#!/bin/sh
# Tells `deno task deploy` about the router that it runs on. Sizes are in KiB.

free_kib() {
	# Counted from the end: a long device name takes a line of its own.
	df -k "$1" | awk 'END { print $(NF - 2) }'
}

echo "machine=$(uname -m)"
echo "user=$(id -u)"
echo "flash=$(free_kib /usr/lib)"
echo "tmp=$(free_kib /tmp)"
echo "ram=$(awk '/^MemAvailable:/ { print $2 }' /proc/meminfo)"
[ ! -f /etc/rc.common ] || echo procd=yes
[ ! -e /usr/bin/ovsagent ] || echo installed=yes
[ ! -e /usr/lib/opkg/info/ovsagent.control ] || echo opkg=yes
