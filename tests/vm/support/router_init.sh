#!/bin/sh
# Mounts a router's root as OpenWrt does: a squashfs image, under an overlay on the flash.
set -e
mkdir /rom /overlay /new-root
mount -t squashfs -o ro /dev/vda /rom
if [ -d /sys/module/ubifs ]; then
	echo /dev/vdb,128KiB >/sys/module/block2mtd/parameters/block2mtd
	ubiattach --mtdn=0 >/dev/null
	mount -t ubifs -o noatime,compr=lzo ubi0:rootfs_data /overlay
else
	mount -t f2fs -o noatime /dev/vdb /overlay
fi
mkdir -p /overlay/upper /overlay/work
mount -t overlay -o noatime,lowerdir=/rom,upperdir=/overlay/upper,workdir=/overlay/work overlay /new-root
for folder in dev proc sys rom overlay; do mount --move /$folder /new-root/$folder; done
exec switch_root /new-root /etc/rc
