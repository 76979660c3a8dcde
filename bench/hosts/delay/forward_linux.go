package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/sys/fifo"
)

const (
	// maxPacket holds the longest IP packet after its virtio header.
	maxPacket = 64<<10 + 64
	// maxHeld bounds the memory. Further packets wait in the device's queue, or are dropped there.
	maxHeld = 16 << 10
	// While streamPackets or more are held, they are moved in batches, stepsPerDelay times in each delay.
	streamPackets, stepsPerDelay = 12, 8
)

type packet struct {
	data []byte
	due  time.Time
}

// forward delays packets until it fails. It sleeps whenever no packet has arrived or is due. Its system calls
// bypass Go's scheduler, which would otherwise wake other threads for each sleep.
func forward(device string, delay time.Duration) error {
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(-1) // buffers are reused
	fd, err := attach(device)
	if err != nil {
		return fmt.Errorf("attaching to %s: %w", device, err)
	}
	fmt.Println("ready")
	l := line{fd: fd, delay: delay}
	for lag, slept := time.Duration(0), time.Duration(0); ; {
		if err := l.receive(slept); err != nil {
			return err
		}
		sent, err := l.sendOne(lag)
		if err != nil {
			return err
		}
		slept = 0
		if !sent {
			lag = l.wait()
			slept = lag
		}
	}
}

// line holds the packets that are on their way.
type line struct {
	fd    int
	delay time.Duration
	held  fifo.Queue[packet]
	free  [][]byte
}

// receive takes all packets from the device, and assumes that they have waited there for some time.
func (l *line) receive(waited time.Duration) error {
	for l.held.Len() < maxHeld {
		if len(l.free) == 0 {
			l.free = append(l.free, make([]byte, maxPacket))
		}
		buffer := l.free[len(l.free)-1]
		n, errno := transfer(unix.SYS_READ, l.fd, buffer)
		if errno == unix.EAGAIN {
			break
		} else if errno != 0 {
			return os.NewSyscallError("read", errno)
		}
		l.free = l.free[:len(l.free)-1]
		l.held.Push(packet{buffer[:n], time.Now().Add(l.delay - waited)})
	}
	return nil
}

// sendOne gives the oldest packet back to the device, if it is due within some time.
func (l *line) sendOne(within time.Duration) (sent bool, err error) {
	if l.held.Len() == 0 || time.Until(l.held.Values()[0].due) > within {
		return false, nil
	}
	p, _ := l.held.Pop()
	l.free = append(l.free, p.data[:maxPacket])
	if _, errno := transfer(unix.SYS_WRITE, l.fd, p.data); errno != 0 {
		return false, os.NewSyscallError("write", errno)
	}
	return true, nil
}

// wait sleeps until a packet arrives or is due. In a stream of packets that would take half a core, so it then
// sleeps for a fixed step, and returns how long that makes a packet wait on average.
func (l *line) wait() (lag time.Duration) {
	switch {
	case l.held.Len() == 0:
		sleep(l.fd, true, time.Hour)
	case l.held.Len() < streamPackets:
		sleep(l.fd, true, max(time.Until(l.held.Values()[0].due), 0))
	default:
		step := l.delay / stepsPerDelay
		sleep(l.fd, false, step)
		return step / 2
	}
	return 0
}

// attach opens a TUN device with offloads, so that TCP's packets of up to 64 KiB pass whole and without checksums.
func attach(device string) (fd int, err error) {
	request, err := unix.NewIfreq(device)
	if err != nil {
		return 0, err
	}
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI | unix.IFF_VNET_HDR)
	if fd, err = unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0); err != nil {
		return 0, err
	}
	if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
		return 0, err
	}
	return fd, unix.IoctlSetInt(fd, unix.TUNSETOFFLOAD, unix.TUN_F_CSUM|unix.TUN_F_TSO4|unix.TUN_F_TSO_ECN)
}

func transfer(call uintptr, fd int, b []byte) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)))
	return int(n), errno
}

// sleep returns after a time, after a signal, or, if read is set, when a packet has arrived.
func sleep(fd int, read bool, limit time.Duration) {
	watched, timeout := unix.PollFd{Fd: int32(fd)}, unix.NsecToTimespec(int64(limit))
	if read {
		watched.Events = unix.POLLIN
	}
	// The next read reports any error of the device.
	_, _, _ = unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&watched)), 1, uintptr(unsafe.Pointer(&timeout)), 0, 0, 0)
}
