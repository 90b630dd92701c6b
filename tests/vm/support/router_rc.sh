#!/bin/sh
# Process 1 of a router. It notes in /tmp/boot when the agent's init script starts and returns.
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
mount -t tmpfs tmp /tmp
mount -t debugfs debug /sys/kernel/debug
mkdir /tmp/run /tmp/lock
busybox syslogd -O /tmp/log
for script in /etc/rc.d/S*; do
	[ -e "$script" ] || continue
	read -r started _ </proc/uptime
	"$script" boot
	read -r returned _ </proc/uptime
	[ -S /var/run/db.sock ] && socket=socket || socket=none
	echo "$started $returned $socket" >/tmp/boot
done
[ ! -x /etc/rc.local ] || /etc/rc.local
serve-host &
while :; do
	sleep 600 &
	wait
done
