package link

import (
	"errors"
	"os"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/sys/backoff"
)

// Poller sleeps on all the links of a rank at once, whatever their transports. Before each Sleep,
// the Watch methods of links and transports call Add or Ready.
//
// Wake may be called from any goroutine. The other methods belong to the one that sleeps.
type Poller struct {
	fds   []unix.PollFd // the first is the read end of the pipe
	ready bool

	wakeFD int         // the write end of the pipe
	woken  atomic.Bool // Wake has written a byte that Sleep has not read
}

// NewPoller returns a poller, which holds two descriptors until Close.
func NewPoller() (*Poller, error) {
	var pipe [2]int
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := unix.Pipe(pipe[:]); err != nil {
		return nil, os.NewSyscallError("pipe", err)
	}
	unix.CloseOnExec(pipe[0])
	unix.CloseOnExec(pipe[1])
	return &Poller{fds: []unix.PollFd{{Fd: int32(pipe[0]), Events: unix.POLLIN}}, wakeFD: pipe[1]}, nil
}

// Add makes the next Sleep return when fd is readable, or, if write is set, writable.
func (p *Poller) Add(fd int, write bool) { p.add(fd, unix.POLLIN, write) }

// AddOutput is Add for a socket that is not being read. Its failure ends the Sleep, and bytes that arrive do not.
func (p *Poller) AddOutput(fd int, write bool) { p.add(fd, 0, write) }

func (p *Poller) add(fd int, events int16, write bool) {
	if write {
		events |= unix.POLLOUT
	}
	p.fds = append(p.fds, unix.PollFd{Fd: int32(fd), Events: events})
}

// Ready makes the next Sleep return at once.
func (p *Poller) Ready() { p.ready = true }

// Wake makes the present Sleep return, or else the next one.
func (p *Poller) Wake() {
	if !p.woken.Swap(true) {
		_, _ = unix.Write(p.wakeFD, []byte{0}) // the pipe is empty, so this neither waits nor fails
	}
}

// Sleep waits for what Add, Ready and Wake say, and reports false if the limit passed or a signal
// came first. It forgets the descriptors afterwards.
func (p *Poller) Sleep(limit backoff.Limit) (woken bool) {
	woken = p.ready || backoff.Poll(p.fds, limit) // the caller's next Read or Write reports any error of a descriptor
	if pipe := &p.fds[0]; pipe.Revents != 0 {
		var b [1]byte
		_, _ = unix.Read(int(pipe.Fd), b[:]) // the byte is there
		pipe.Revents = 0
		p.woken.Store(false)
	}
	p.fds, p.ready = p.fds[:1], false
	return woken
}

// Close releases the descriptors. Wake does nothing afterwards.
func (p *Poller) Close() error {
	p.woken.Store(true)
	return errors.Join(unix.Close(int(p.fds[0].Fd)), unix.Close(p.wakeFD))
}
