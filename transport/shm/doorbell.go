package shm

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"math/bits"
	"os"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/p2p/link"
)

// A rank sleeps in poll, where a store to shared memory cannot wake it. So it first arms its
// doorbell, and a neighbour that finds the doorbell armed sends a datagram to the rank's socket.
// The datagram carries nothing, so one from a stranger only ends a sleep early.
//
// Invariant: each doorbell in the shared memory is followed by one bit for each local rank that
// has asked for a link. Its address is written before it is first armed.
type doorbell struct {
	armed   atomic.Uint32
	address [16]byte
	_       [linePair - 20]byte

	requested atomic.Uint32 // one of the bits may be set
	_         [linePair - 4]byte
}

// linePair is two cache lines, since processors prefetch them in pairs.
const linePair = 2 * cacheLine

func (b *doorbell) socketAddress() *unix.SockaddrUnix {
	return &unix.SockaddrUnix{Name: "@gompi-" + hex.EncodeToString(b.address[:])}
}

// peerBell is the doorbell of a link's peer.
type peerBell struct {
	*doorbell
	socket *unix.SockaddrUnix // nil until the peer is first woken
}

// doorbells is one rank's view of the doorbells of its host.
type doorbells struct {
	mem           []byte
	local, locals int
	own           *doorbell
	poller        *link.Poller
	socket        int // noSocket if the rank has no neighbours
	watching      bool
	datagram      [1]byte // its value means nothing
}

const noSocket = -1

func requestWords(locals int) int { return (locals + 31) / 32 }

func doorbellStride(locals int) int {
	return int(unsafe.Sizeof(doorbell{})) + (4*requestWords(locals)+linePair-1)/linePair*linePair
}

// openDoorbells sets up the doorbell of one local rank. Without memory, only the rank itself can
// ring it.
func openDoorbells(memory link.Memory, poller *link.Poller, local, locals int) (d *doorbells, err error) {
	d = &doorbells{local: local, locals: locals, poller: poller, socket: noSocket}
	size := locals * doorbellStride(locals)
	if memory == nil {
		d.mem = privateMemory(size)
		d.own = d.of(local)
		return d, nil
	}
	if d.mem, err = memory.Map(0, int64(size)); err != nil {
		return nil, err
	}
	d.own = d.of(local)
	_, _ = rand.Read(d.own.address[:]) // it never fails
	if d.socket, err = bindDatagramSocket(d.own.socketAddress()); err != nil {
		return nil, errors.Join(fmt.Errorf("opening the doorbell of shared memory: %w", err), unix.Munmap(d.mem))
	}
	return d, nil
}

func bindDatagramSocket(address *unix.SockaddrUnix) (int, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
	if err != nil {
		return noSocket, os.NewSyscallError("socket", err)
	}
	unix.CloseOnExec(fd)
	if err := cmp.Or(os.NewSyscallError("fcntl", unix.SetNonblock(fd, true)), os.NewSyscallError("bind", unix.Bind(fd, address))); err != nil {
		return noSocket, errors.Join(err, unix.Close(fd))
	}
	return fd, nil
}

func (d *doorbells) of(local int) *doorbell {
	return (*doorbell)(unsafe.Pointer(&d.mem[local*doorbellStride(d.locals)]))
}

// ring wakes the owner of b. It costs one load if the owner is not asleep.
func (d *doorbells) ring(b *peerBell) {
	if b.armed.Load() != 0 {
		d.wake(b)
	}
}

func (d *doorbells) wake(b *peerBell) {
	switch {
	case b.armed.Swap(0) == 0: // another rank has just woken it
	case b.doorbell == d.own:
		d.poller.Wake()
	default:
		if b.socket == nil {
			b.socket = b.socketAddress()
		}
		// If this fails, the rank has gone, or it wakes when its sleep runs out.
		_ = unix.Sendto(d.socket, d.datagram[:], 0, b.socket)
	}
}

// arm has the poller's next sleep end when the doorbell rings. The caller must afterwards check
// what it waits for, since a neighbour may have acted before the doorbell was armed.
func (d *doorbells) arm() {
	if d.watching {
		return
	}
	d.watching = true
	d.own.armed.Store(1)
	if d.socket != noSocket {
		d.poller.Add(d.socket, false)
	}
}

// disarm undoes arm, and discards one datagram. Any others end later sleeps early.
func (d *doorbells) disarm() {
	if !d.watching {
		return
	}
	d.watching = false
	d.own.armed.Store(0)
	if d.socket != noSocket {
		_, _ = unix.Read(d.socket, d.datagram[:]) // there may be none
	}
}

func (d *doorbells) requests(b *doorbell) []atomic.Uint32 {
	return unsafe.Slice((*atomic.Uint32)(unsafe.Add(unsafe.Pointer(b), unsafe.Sizeof(*b))), requestWords(d.locals))
}

// requestConnect tells a neighbour that this rank has mapped the rings between them.
func (d *doorbells) requestConnect(b *peerBell) {
	d.requests(b.doorbell)[d.local/32].Or(1 << (d.local % 32))
	b.requested.Store(1)
	d.ring(b)
}

func (d *doorbells) connectRequested() bool { return d.own.requested.Load() != 0 }

// takeConnectRequests calls found for each local rank that has asked for a link since the last call.
func (d *doorbells) takeConnectRequests(found func(local int)) {
	d.own.requested.Store(0)
	words := d.requests(d.own)
	for i := range words {
		for w := words[i].Swap(0); w != 0; w &= w - 1 {
			if local := 32*i + bits.TrailingZeros32(w); local < d.locals {
				found(local)
			}
		}
	}
}

func (d *doorbells) close() error {
	if d.socket == noSocket {
		return nil
	}
	return errors.Join(unix.Close(d.socket), unix.Munmap(d.mem))
}
