package memspace

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/sys/limits"
	"github.com/gompirun/gompi/internal/sys/numa"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// A region is the memory behind one buffer.
type region struct {
	mapping  []byte
	bytes    []byte // whole pages of the pool's size, within mapping
	node     int    // see Pool.requiredNode
	unplaced bool
}

// newRegion maps, places and touches size bytes, a multiple of the pool's page.
func (p *Pool) newRegion(size, node int) (*region, error) {
	nodes, err := numa.Read(root)
	if err == nil {
		err = p.checkAvailable(nodes, size)
	}
	if err != nil {
		return nil, err
	}
	small := os.Getpagesize()
	mapping, err := unix.Mmap(-1, 0, size+p.page-small, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", limits.Explain(os.NewSyscallError("mmap", err)), accel.ErrOutOfMemory)
	}
	skip := -uintptr(unsafe.Pointer(&mapping[0])) % uintptr(p.page)
	r := &region{mapping: mapping, bytes: mapping[skip:][:size], node: node}

	err = p.place(r, nodes)
	r.unplaced = err != nil
	if p.policy != Strict {
		err = nil
	}
	if err == nil && p.page > small {
		err = numa.AdviseHuge(r.bytes)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%w: %w", ErrRefused, err), r.unmap())
	}
	if err := limits.FindCgroups(root).Memory().Touch(r.bytes); err != nil {
		return nil, errors.Join(fmt.Errorf("%w: %w", err, accel.ErrOutOfMemory), r.unmap())
	}
	return r, nil
}

func (r *region) unmap() error { return os.NewSyscallError("munmap", unix.Munmap(r.mapping)) }

// Locate asks the kernel where the host buffer b is now, and returns its bytes by the ID of
// their node. Those whose page has never been written, or is swapped out, are left out.
func Locate[T any](b accel.Buffer[T]) (map[int]int64, error) {
	v := *opaque.Unwrap(&b)
	err := v.Readable()
	if err == nil && v.OnDevice() {
		err = fmt.Errorf("it is in %v memory", b.Kind())
	}
	if err != nil {
		return nil, fmt.Errorf("memspace: locating a buffer: %w", err)
	}
	nodes, err := numa.Locate(v.Bytes())
	if err != nil {
		return nil, fmt.Errorf("memspace: locating a buffer: %w: %w", ErrRefused, err)
	}
	page, bytes := os.Getpagesize(), map[int]int64{}
	start := int(uintptr(v.Pointer()) % uintptr(page))
	for i, id := range nodes {
		if id >= 0 {
			bytes[int(id)] += int64(min((i+1)*page, start+v.Size()) - max(i*page, start))
		}
	}
	return bytes, nil
}
