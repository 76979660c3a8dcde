package ranktest

import (
	"os"
	"strconv"
	"syscall"
	"unsafe"
)

// ResetConnections resets all TCP connections of this process, as a firewall that has lost its state would.
// Where the kernel cannot do that, it shuts them down.
func ResetConnections() {
	for _, fd := range connections() {
		reset(fd)
	}
}

// connections returns the descriptors of this process's TCP connections.
func connections() (fds []int) {
	entries, _ := os.ReadDir("/dev/fd") // a test notices if nothing is reset
	for _, e := range entries {
		if fd, err := strconv.Atoi(e.Name()); err == nil && fd > syscall.Stderr && isConnectedToIP(fd) {
			fds = append(fds, fd)
		}
	}
	return fds
}

func reset(fd int) {
	if !isConnectedToIP(fd) {
		return // it has been closed meanwhile
	}
	// On Linux, connecting to an address of the family AF_UNSPEC sends an RST.
	var unspecified syscall.RawSockaddr
	_, _, errno := syscall.Syscall(syscall.SYS_CONNECT, uintptr(fd), uintptr(unsafe.Pointer(&unspecified)), unsafe.Sizeof(unspecified))
	if errno != 0 && isConnectedToIP(fd) {
		_ = syscall.Shutdown(fd, syscall.SHUT_RDWR) // it may have been closed meanwhile
	}
}

func isConnectedToIP(fd int) bool {
	peer, _ := syscall.Getpeername(fd) // it is nil for anything but a connected socket
	switch peer.(type) {
	case *syscall.SockaddrInet4, *syscall.SockaddrInet6:
		return true
	}
	return false
}
