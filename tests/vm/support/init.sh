#!/busybox/busybox sh
# shellcheck shell=dash
# Process 1 of a virtual machine. Busybox comes last on the PATH, after any package's own programs.
export PATH=/usr/sbin:/usr/bin:/sbin:/bin:/busybox HOME=/root
/busybox/busybox --install -s /busybox
mkdir -p /bin /dev /etc /proc /root /run /sys /tmp /var
[ -e /bin/sh ] || ln -s /busybox/busybox /bin/sh
[ -e /var/run ] || ln -s /run /var/run
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t bpf bpf /sys/fs/bpf
mkdir /dev/pts
mount -t devpts pts /dev/pts
# Some fail by design, such as a checksum for another CPU.
for module in /modules/*; do insmod "$module"; done
rm -r /modules
ip link set lo up
if [ -e /sys/class/net/eth0 ]; then
	ip address add 10.0.2.15/24 dev eth0
	ip link set eth0 up
fi

[ ! -x /next-init ] || exec /next-init
/busybox/serve-host &
# Process 1 reaps the orphans.
wait
