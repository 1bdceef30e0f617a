# shellcheck shell=dash
# PID 1 of the nested host, under busybox. It starts in the initramfs, assembles
# the real root, and starts again there. Any failure ends it, which panics the
# kernel, which ends QEMU.
set -eu

home=/run/nested

assemble_root() {
	/busybox mkdir -p /bin /proc /host /disk /new
	/busybox mount -t proc proc /proc
	/busybox --install -s /bin
	mount -t devtmpfs devtmpfs /dev
	for module in /modules/*.ko; do
		insmod "$module"
	done

	mount -t virtiofs -o ro host /host
	mount -t btrfs -o noatime,nodatasum,nobarrier /dev/vda /disk
	mkdir -m 755 /disk/upper /disk/work
	mkdir -m 1777 /disk/scratch /disk/scratch/tmp
	mount -t overlay -o noatime,lowerdir=/host,upperdir=/disk/upper,workdir=/disk/work,redirect_dir=on overlay /new

	mkdir -p /new/scratch
	mount --bind /disk/scratch /new/scratch
	mount --move /dev /new/dev
	mount -t proc proc /new/proc
	mount -t sysfs sysfs /new/sys
	mount -t tmpfs -o mode=755 tmpfs /new/run
	mkdir -p "/new$home/bin"
	cp /busybox /init.sh /job.sh "/new$home"
	exec switch_root /new "$home/busybox" sh "$home/init.sh" serve
}

prepare_system() {
	# As under systemd.
	mount --make-rshared /
	ulimit -Hn 524288

	mkdir /dev/pts /dev/shm
	mkdir -m 1777 /run/lock
	mount -t devpts -o gid=5,mode=620,ptmxmode=666 devpts /dev/pts
	mount -t tmpfs tmpfs /dev/shm
	ln -s /proc/self/fd /dev/fd
	ln -s fd/0 /dev/stdin
	ln -s fd/1 /dev/stdout
	ln -s fd/2 /dev/stderr

	modules=/lib/modules/$(uname -r)
	mkdir -p "$modules"
	mount --bind "$modules_dir" "$modules"
	echo "$home/bin/modprobe" >/proc/sys/kernel/modprobe

	ip link set lo up
	hostname nested
	printf '127.0.0.1 localhost nested\n::1 localhost\n' >/etc/hosts
}

mount_cgroups_v1() {
	mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
	for controllers in cpu,cpuacct memory pids freezer cpuset devices blkio; do
		mkdir "/sys/fs/cgroup/$controllers"
		mount -t cgroup -o "$controllers" cgroup "/sys/fs/cgroup/$controllers"
	done
	ln -s cpu,cpuacct /sys/fs/cgroup/cpu
	ln -s cpu,cpuacct /sys/fs/cgroup/cpuacct
}

mount_cgroups_v2() {
	mount -t cgroup2 -o nsdelegate cgroup2 /sys/fs/cgroup
	echo '+cpuset +cpu +io +memory +pids' >/sys/fs/cgroup/cgroup.subtree_control
}

relay_output() {
	# The port appears some time after its driver has loaded.
	until port=$(ls /dev/vport*p1 2>/dev/null); do
		usleep 10000
	done
	exec cat "$home/output" >"$port"
}

if [ "${1-}" != serve ]; then
	export PATH=/bin
	assemble_root
fi

"$home/busybox" --install -s "$home/bin"
export PATH="$home/bin"
cgroup_version='' modules_dir='' dir='' end_marker=''
# shellcheck source=/dev/null
. "$home/job.sh"
prepare_system
"mount_cgroups_v$cgroup_version"
cd "$dir"

# The port can be opened only once, but a pipe lets programs reopen /dev/stdout.
mkfifo "$home/output"
relay_output &
exec 3>"$home/output"
printf '>' >&3

# While the shell waits for a command, it reaps orphans too.
status=0
(exec "$@" </dev/null >&3 2>&3 3>&-) || status=$?
printf '%s%03d' "$end_marker" "$status" >&3
# Powering off could lose output. The host ends the machine once it has it all.
wait
