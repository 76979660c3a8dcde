package job

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/shmem"
	"github.com/gompirun/gompi/internal/sys/limits"
)

const (
	// fetchWait bounds getting a segment from a rank that is known to be running.
	fetchWait = 20 * time.Second
	// maxFailure bounds the text with which a rank tells the others why it has no segment.
	maxFailure = 512
)

// segmentServer hands out a host's segment, if this rank turns out to be the first of the host. Every
// rank opens one, since that is known only after the ranks have exchanged their addresses.
type segmentServer struct {
	listener net.Listener
	err      error // why there is no listener, if there should be one
	file     *os.File
	serving  sync.WaitGroup
}

// listenForNeighbours opens a segment server, and puts its address in mine.
func (j *Job) listenForNeighbours(mine *peerInfo) *segmentServer {
	s := new(segmentServer)
	if j.Config.allowsSharedMemory() && j.Topology.Size > 1 && shmem.Locality() != "" {
		mine.Segment = shmem.NewAddress()
		s.listener, s.err = shmem.Listen(mine.Segment)
	}
	return s
}

func (s *segmentServer) close() {
	if s.listener != nil {
		s.listener.Close()
	}
	s.serving.Wait()
	if s.file != nil {
		s.file.Close()
	}
}

// findNeighbours fills in the topology, and shares a segment among the ranks of this host that can
// get it.
func (j *Job) findNeighbours(ctx context.Context, s *segmentServer) error {
	t, peers := &j.Topology, j.network.peers
	for rank, p := range peers {
		t.Labels = append(t.Labels, rank)
		if p.Host == peers[t.Rank].Host {
			t.Local = append(t.Local, rank)
		}
	}
	if !j.Config.allowsSharedMemory() || t.Size == 1 {
		return nil
	}
	var failure string
	if len(t.Local) > 1 && peers[t.Rank].Segment != "" {
		if err := j.openSegment(ctx, s); err != nil {
			failure = limits.Explain(err).Error()
			failure = failure[:min(len(failure), maxFailure)]
		}
	}
	failures, err := exchange(ctx, j.session, failure)
	if err != nil {
		return err
	}
	firstOfHost := map[string]int{}
	for rank, p := range peers {
		if failures[rank] == "" && p.Segment != "" {
			if _, ok := firstOfHost[p.Host]; !ok {
				firstOfHost[p.Host] = rank
			}
			t.Labels[rank] = firstOfHost[p.Host]
		}
	}
	failed := slices.IndexFunc(failures, func(text string) bool { return text != "" })
	switch required := j.Config.requiresSharedMemory(); {
	case failed >= 0 && required:
		return fmt.Errorf("the transport is set to shm, but rank %d has no shared memory: %s", failed, failures[failed])
	case len(t.Neighbours()) < t.Size && required:
		return errors.New("the transport is set to shm, but the ranks are not all on one Linux host")
	case failed == t.Rank:
		j.Logger.Warn("no shared memory: using TCP", "cause", failure)
	}
	return nil
}

// openSegment creates the host's segment if this rank is its first, and otherwise fetches it. It
// also opens messaging, so that a transport which cannot use the segment makes the rank go without one.
func (j *Job) openSegment(ctx context.Context, s *segmentServer) (err error) {
	t, n := &j.Topology, j.network
	var file *os.File
	if first := t.Local[0]; first == t.Rank {
		if file, err = j.createSegment(s); err != nil && s.listener != nil {
			s.listener.Close() // so that the others do not wait for it
		}
	} else {
		ctx, cancel := context.WithTimeout(ctx, fetchWait)
		defer cancel()
		file, err = j.platform.FetchSegment(ctx, n.peers[first].Segment, n.secret, n.hello(first, forSegment))
	}
	if err != nil {
		return err
	}
	local, _ := t.LocalRank(t.Rank)
	if t.Segment, err = shmem.Open(file, local, len(t.Local), shmem.WorldSlotSize); err != nil {
		return err
	}
	if err = j.openMessaging(); err != nil {
		err = errors.Join(err, t.Segment.Close())
		t.Segment = nil
	}
	return err
}

// createSegment makes the segment, starts handing it out, and returns a file for this rank's own use.
func (j *Job) createSegment(s *segmentServer) (_ *os.File, err error) {
	if s.err != nil {
		return nil, s.err
	}
	if s.file, err = j.platform.CreateSegment(len(j.Topology.Local)); err != nil {
		return nil, err
	}
	fd, err := unix.FcntlInt(s.file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	l := netauth.LogLimit(s.listener, j.Logger)
	s.serving.Go(func() { shmem.Serve(l, j.network.secret, int32(j.Topology.Rank), s.file) })
	return os.NewFile(uintptr(fd), s.file.Name()), nil
}
