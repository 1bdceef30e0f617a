package testenv

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// NamespacesHeld lists the network namespaces, other than the caller's, that these
// processes keep alive: by a thread inside, a handle, or a socket.
func NamespacesHeld(pids ...int) []string {
	var held []string
	for _, pid := range pids {
		threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
		for _, thread := range threads {
			name, _ := os.Readlink(fmt.Sprintf("/proc/%d/task/%s/ns/net", pid, thread.Name()))
			held = append(held, name)
		}
		files, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
		for _, file := range files {
			name, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%s", pid, file.Name()))
			if fd, _ := strconv.Atoi(file.Name()); strings.HasPrefix(name, "socket:") {
				name = namespaceOfSocket(pid, fd)
			}
			held = append(held, name)
		}
	}
	own, _ := os.Readlink("/proc/self/ns/net")
	slices.Sort(held)
	return slices.DeleteFunc(slices.Compact(held), func(name string) bool { return name == own || !strings.HasPrefix(name, "net:") })
}

func namespaceOfSocket(pid, fd int) string {
	pidfd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(pidfd)
	socket, err := unix.PidfdGetfd(pidfd, fd, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(socket)
	namespace, err := unix.IoctlRetInt(socket, unix.SIOCGSKNS)
	if err != nil {
		return ""
	}
	defer unix.Close(namespace)
	name, _ := os.Readlink(fmt.Sprintf("/proc/self/fd/%d", namespace))
	return name
}
