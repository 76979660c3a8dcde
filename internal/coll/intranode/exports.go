package intranode

import (
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/shmem"
)

// export names an operand in device memory to the other ranks.
type export struct {
	ref      offload.Ref
	list     listing // in place of ref
	size     int
	resident bool // the rank's own GPU can access it, or it is empty
	staged   bool // other processes cannot map it
	packed   bool // it is a list that no kernel takes as it is, and so is staged for the rank's own kernels too
}

// packs reports whether an operand is a list that has to be packed before one kernel can fold it for all the members.
func (cfg *Config) packs(c *call.Call, v offload.View) bool {
	return v.IsList() && !offload.FitsOneKernel(c.Kernel, cfg.Board.Members())
}

// set fills in how the other ranks can map v, which is memory for a call, or that they cannot.
func (e *export) set(cfg *Config, d *offload.Device, c *call.Call, v offload.View) {
	exported := false
	e.packed = cfg.packs(c, v)
	switch {
	case v.Size() == 0 || !d.CanExport(v) || !cfg.Imports.Shares(d) || e.packed:
	case !v.IsList():
		e.ref, exported = cfg.Exporter.Export(v)
	default:
		e.list, exported = publishList(cfg.Windows, c, v, func(part offload.View) (offload.PartRef, bool) {
			ref, ok := cfg.Exporter.Export(part)
			return offload.PartRef{Ref: ref, Size: part.Size()}, ok
		})
	}
	e.size, e.staged = v.Size(), v.Size() > 0 && !exported
}

// isExported reports whether the neighbours can map any memory through e.
func (e *export) isExported() bool { return e.ref.ID != 0 || e.list.parts > 0 }

// borrow maps memory of a member under the board's lease.
func (e *export) borrow(cfg *Config, d *offload.Device, member int) (loan offload.Loan, err error) {
	offer := offload.Offer{Owner: cfg.Group.Members[member], Ref: &e.ref, Size: e.size, Lease: cfg.Board.Lease(), Number: shmem.BoardLease}
	if e.list.parts == 0 {
		loan, err = cfg.Imports.Borrow(d, offer)
	} else if offer.Parts, err = readListing[offload.PartRef](cfg.Windows, e.list); err == nil {
		loan, err = cfg.Imports.BorrowList(d, offer, e.list.serial)
	}
	if err != nil {
		return loan, &mapError{err, member}
	}
	return loan, nil
}

// mapError is the failure to map the memory of a member.
type mapError struct {
	error
	member int
}

func (e *mapError) Unwrap() error { return e.error }
