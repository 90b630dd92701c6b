#!/bin/sh
# Runs the host's scripts, one at a time. Each comes as a line of base64, and the answer is a line
# with its status, stdout and stderr. Output goes through files, so a script may leave daemons.
until ls /dev/vport*p1 >/dev/null 2>&1; do busybox usleep 20000; done
for port in /dev/vport*p1; do exec 3<>"$port"; done
job=/dev/.job
echo ready >&3
while read -r script <&3; do
	echo "$script" | busybox base64 -d >$job.sh
	/bin/sh $job.sh </dev/null >$job.out 2>$job.err 3>&-
	echo "$? $(busybox base64 -w 0 $job.out) $(busybox base64 -w 0 $job.err)" >&3
	rm $job.out $job.err
done
