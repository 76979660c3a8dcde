package shmem

import (
	"errors"
	"fmt"
	"math"
	"os"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/sys/limits"
	"github.com/gompirun/gompi/internal/sys/numa"
)

// reserve backs an extent that nobody else uses yet with pages, within the limits of the process's
// cgroups. If that fails, it gives back the pages that it had got.
func (s *Segment) reserve(e Extent) error {
	err := fill(s.file, e, s.cgroups.Memory())
	if err != nil {
		_ = s.giveBack(e) // the first error is the one to report
	}
	return err
}

// reserveHere reserves and maps an extent of this rank's own, near its processor if it can.
func (s *Segment) reserveHere(e Extent) ([]byte, error) {
	b, err := s.cache.mmap(e)
	if err != nil {
		return nil, err
	}
	numa.PreferHere(b)
	if err := s.reserve(e); err != nil {
		return nil, errors.Join(err, unix.Munmap(b))
	}
	return b, nil
}

// fill backs e with pages where it has none, and grows the file to hold it. It must go in steps, as Take
// does, since a signal makes the kernel give back all that the interrupted call had reserved.
func fill(file *os.File, e Extent, memory limits.Memory) error {
	err := memory.Take(e.Size, func(offset, size int64) error { return allocate(file, Extent{e.Offset + offset, size}) })
	if err != nil {
		return fmt.Errorf("reserving %d bytes of shared memory: %w", e.Size, limits.Explain(err))
	}
	return nil
}

// giveBack gives back the pages of an extent whose contents no longer matter. Where the system cannot
// punch holes, as in gVisor, they stay until the job ends.
func (s *Segment) giveBack(e Extent) error {
	if err := s.punchHole(s.file, e); !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

// zero makes an extent, which is mapped at b, read as zeros. It gives back the pages if it can.
func (s *Segment) zero(b []byte, e Extent) {
	if s.punchHole(s.file, e) != nil {
		clear(b)
	}
}

func mmap(file *os.File, e Extent) ([]byte, error) {
	b, err := unix.Mmap(int(file.Fd()), e.Offset, int(e.Size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("mapping %d bytes of shared memory: %w", e.Size, limits.Explain(err))
	}
	return b, nil
}

// checkFileSize fails if the process may not make a file as long as a segment can be.
func checkFileSize() error {
	if err := limits.CheckFileSize(math.MaxInt64); err != nil {
		return fmt.Errorf("shared memory is a sparse file of unlimited size: %w", err)
	}
	return nil
}

func wholePages(size int64) int64 {
	page := int64(os.Getpagesize())
	return (size + page - 1) / page * page
}
