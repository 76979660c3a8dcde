package job

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/internal/transport/shm"
)

const (
	// SlotSize is what a rank can post on a board in one round.
	SlotSize = 256 << 10
	// fetchWait bounds getting a segment from a rank that is known to be running.
	fetchWait = 20 * time.Second
)

// neighbourhood is what a rank has in common with those on its host.
type neighbourhood struct {
	Segment    *shm.Segment // nil without neighbours
	SegmentID  uint64       // not 0 if there is a Segment
	local      []int        // the ranks of this host, ascending; an index is a seat
	neighbours []int        // those of them that have the Segment, if this rank has it
}

var lastSegmentID atomic.Uint64

// door is where a rank would hand out its host's segment. Every rank opens one, since
// only their cards tell which of them comes first.
type door struct {
	listener net.Listener
	err      error // why there is no listener, if there should be
	file     *os.File
	serving  sync.WaitGroup
}

func (j *Job) openDoor(mine *card) *door {
	d := new(door)
	if j.Transport != settings.TCP && j.Identity.Size > 1 && shm.Locality() != "" {
		mine.Segment = shm.NewAddress()
		d.listener, d.err = shm.Listen(mine.Segment)
	}
	return d
}

func (d *door) close() {
	if d.listener != nil {
		d.listener.Close()
	}
	d.serving.Wait()
	if d.file != nil {
		d.file.Close()
	}
}

// findNeighbours shares a segment among the ranks of this host that can get it.
func (j *Job) findNeighbours(ctx context.Context, d *door) error {
	me := j.Identity.Rank
	for rank, c := range j.cards {
		if c.Host == j.cards[me].Host {
			j.local = append(j.local, rank)
		}
	}
	if j.Transport == settings.TCP || j.Identity.Size == 1 {
		return nil
	}
	var trouble string
	if len(j.local) > 1 && j.cards[me].Segment != "" {
		if err := j.takeSeat(ctx, d); err != nil {
			const limit = 512
			trouble = err.Error()[:min(len(err.Error()), limit)]
		}
	}
	troubles, err := exchange(ctx, j.hub, trouble)
	if err != nil {
		return err
	}
	if j.Segment != nil {
		j.SegmentID = lastSegmentID.Add(1)
		j.neighbours = slices.DeleteFunc(slices.Clone(j.local), func(rank int) bool { return troubles[rank] != "" })
	}
	first := slices.IndexFunc(troubles, func(t string) bool { return t != "" })
	switch required := j.Transport == settings.SHM; {
	case first >= 0 && required:
		return fmt.Errorf("the transport is set to shm, but rank %d has no shared memory: %s", first, troubles[first])
	case len(j.neighbours) < j.Identity.Size && required:
		return errors.New("the transport is set to shm, but the ranks are not all on one Linux host")
	case first == me:
		j.Logger.Warn("no shared memory: using TCP", "cause", trouble)
	}
	return nil
}

func (j *Job) takeSeat(ctx context.Context, d *door) (err error) {
	me, first := j.Identity.Rank, j.local[0]
	var file *os.File
	switch {
	case me == first:
		if file, err = j.createSegment(d); err != nil && d.listener != nil {
			d.listener.Close() // the others need not wait
		}
	case j.Sabotage != nil:
		err = j.Sabotage
	default:
		ctx, cancel := context.WithTimeout(ctx, fetchWait)
		defer cancel()
		file, err = shm.Fetch(ctx, j.cards[first].Segment, j.Identity.Secret, j.hello(first, forSegment))
	}
	if err == nil {
		j.Segment, err = shm.Open(file, slices.Index(j.local, me))
	}
	return err
}

// createSegment makes the segment, starts handing it out, and returns a file of it.
func (j *Job) createSegment(d *door) (*os.File, error) {
	err := errors.Join(d.err, j.Sabotage)
	if err == nil {
		d.file, err = shm.Create(len(j.local), SlotSize)
	}
	if err != nil {
		return nil, err
	}
	fd, err := unix.FcntlInt(d.file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	d.serving.Go(func() { shm.Serve(d.listener, j.Identity.Secret, int32(j.Identity.Rank), d.file) })
	return os.NewFile(uintptr(fd), d.file.Name()), nil
}

// alive reports whether a neighbour has neither closed nor died.
func (j *Job) alive(rank int) bool {
	seat, _ := slices.BinarySearch(j.local, rank)
	return j.Segment.Alive(seat)
}

// Alloc returns size zeroed bytes of host memory, which neighbours can map if there are any.
func (j *Job) Alloc(size int) (offload.View, error) {
	if size == 0 {
		return offload.SharedView(nil, 0, offload.Shared{Release: func() error { return nil }}), nil
	}
	if j.Segment == nil {
		b, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
		if err != nil {
			return offload.View{}, fmt.Errorf("mapping %d bytes: %w", size, err)
		}
		return offload.SharedView(b, size, offload.Shared{Release: func() error { return unix.Munmap(b) }}), nil
	}
	b, extent, err := j.Segment.Alloc(size)
	if err != nil {
		return offload.View{}, err
	}
	return offload.SharedView(b, size, offload.Shared{
		Segment: j.SegmentID, Offset: extent.Offset, Size: extent.Size,
		Release: func() error { return j.Segment.Free(b, extent) },
	}), nil
}
