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
	"github.com/gompirun/gompi/internal/shmem"
)

// fetchWait bounds getting a segment from a rank that is known to be running.
const fetchWait = 20 * time.Second

// neighbourhood is what a rank has in common with those on its host.
type neighbourhood struct {
	Segment    *shmem.Segment // nil without neighbours
	SegmentID  uint64         // not 0 if there is a Segment
	local      []int          // the ranks of this host, ascending; an index is a seat
	neighbours []int          // those of them that have the Segment, if this rank has it
	labels     []int          // for every rank, the first of its neighbours, or itself

	// A rank without a Segment still sleeps, and sends to itself.
	ownBell  shmem.Bell
	ownLoans shmem.Loans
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
	if j.Transport != settings.TCP && j.Identity.Size > 1 && shmem.Locality() != "" {
		mine.Segment = shmem.NewAddress()
		d.listener, d.err = shmem.Listen(mine.Segment)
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
		j.labels = append(j.labels, rank)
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
	firstOf := map[string]int{}
	for rank, c := range j.cards {
		if troubles[rank] == "" && c.Segment != "" {
			if _, ok := firstOf[c.Host]; !ok {
				firstOf[c.Host] = rank
			}
			j.labels[rank] = firstOf[c.Host]
		}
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
		file, err = shmem.Fetch(ctx, j.cards[first].Segment, j.Identity.Secret, j.hello(first, forSegment))
	}
	if err == nil {
		j.Segment, err = shmem.Open(file, j.seat(me), len(j.local), SlotSize)
	}
	return err
}

// createSegment makes the segment, starts handing it out, and returns a file of it.
func (j *Job) createSegment(d *door) (*os.File, error) {
	err := errors.Join(d.err, j.Sabotage)
	if err == nil {
		d.file, err = shmem.Create(len(j.local))
	}
	if err != nil {
		return nil, err
	}
	fd, err := unix.FcntlInt(d.file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	d.serving.Go(func() { shmem.Serve(d.listener, j.Identity.Secret, int32(j.Identity.Rank), d.file) })
	return os.NewFile(uintptr(fd), d.file.Name()), nil
}

func (j *Job) seat(rank int) int {
	seat, _ := slices.BinarySearch(j.local, rank)
	return seat
}

// neighbour reports whether a rank, which may be this one, has this one's Segment.
func (j *Job) neighbour(rank int) bool {
	return j.Segment != nil && j.labels[rank] == j.labels[j.Identity.Rank]
}

// HostLabel returns a label that is equal for the ranks of one host.
func (j *Job) HostLabel() int { return j.local[0] }

// Alive reports whether a neighbour has neither closed nor died.
func (j *Job) Alive(rank int) bool { return j.Segment.Alive(j.seat(rank)) }

// Loans returns the loans that a rank makes, or nil if it is another and no neighbour.
func (j *Job) Loans(rank int) *shmem.Loans {
	switch {
	case j.neighbour(rank):
		return j.Segment.Loans(j.seat(rank))
	case rank == j.Identity.Rank:
		return &j.ownLoans
	}
	return nil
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
