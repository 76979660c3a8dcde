package intranode

import (
	"sync"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/shmem"
)

// Probes finds out whether a rank and its neighbours can map each other's device memory, without waiting for them.
// A process that has exactly one device shows a small allocation of it on its card, and the others try to map that.
// Mapping is taken to work both ways or not at all. Where ranks are goroutines, the devices of the process say nothing of
// any one rank. Its card then names the device of its latest plan or enqueued call with device operands, and needs no
// allocation. It is safe for concurrent use.
type Probes struct {
	rank    int
	card    func(rank int) *shmem.Card
	imports *offload.Imports
	stop    func()

	mu     sync.Mutex
	closed bool
	device *offload.Device // nil while the card is empty
	memory offload.View
	tried  map[int]probeResult // by rank of the job
}

type probeResult struct {
	id     uint64
	mapped bool
}

// neverRecalled stands for the importers of a probe, which unmap it at once and never access it.
type neverRecalled struct{}

func (neverRecalled) Recall(uint64) bool { return true }

// NewProbes returns the probes of a rank of the job, whose card is empty until Start.
func NewProbes(rank int, card func(rank int) *shmem.Card, imports *offload.Imports) *Probes {
	return &Probes{rank: rank, card: card, imports: imports, stop: func() {}}
}

// Start shows the probe of the process's device, now and whenever that changes.
func (p *Probes) Start() {
	if !p.imports.InProcess {
		p.stop = offload.WatchOnlyDevice(p.show)
	}
}

// NoteUse says that the rank is about to use a device for a call. One on host operands says nothing of the rank, since
// it may be on the process's default device. p and d may be nil.
func (p *Probes) NoteUse(c *call.Call, d *offload.Device) {
	if p == nil || d == nil || !p.imports.InProcess || !c.OnDevice() {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if d != p.device && !p.closed {
		p.device = d
		shmem.WriteCard(p.card(p.rank), offload.Ref{GPU: d.ID(), ID: 1})
	}
}

// DeviceFor returns the device on which the rank joins its neighbours' offers for a call, or nil. For host operands that is
// the one on its card, by which the neighbours have judged what they can map. p may be nil.
func (p *Probes) DeviceFor(c *call.Call) *offload.Device {
	if p != nil && p.imports.InProcess && !c.OnDevice() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.device != nil && offload.DeviceWith(p.device.ID()) == p.device { // it is still open
			return p.device
		}
	}
	return offload.DeviceFor(c.Src, c.Dst)
}

func (p *Probes) show(d *offload.Device) {
	p.mu.Lock()
	defer p.mu.Unlock()
	shmem.WriteCard(p.card(p.rank), offload.Ref{})
	_ = offload.Free(p.memory) // a device that cannot free has failed, and says so to its users
	p.device, p.memory, p.tried = nil, offload.View{}, map[int]probeResult{}
	if d == nil || !p.imports.Shares(d) {
		return
	}
	p.memory, _ = d.Alloc(driver.DeviceMemory, 1) // a full device shows none
	if p.memory.Size() == 0 {
		return
	}
	if ref, exported := offload.Export(p.memory, neverRecalled{}); exported {
		p.device = d
		shmem.WriteCard(p.card(p.rank), ref)
	}
}

// Close withdraws the probe.
func (p *Probes) Close() {
	p.stop()
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.show(nil)
}

// reaches reports whether d and a neighbour's device can map each other's memory, and whether they are one GPU.
func (p *Probes) reaches(d *offload.Device, rank int) (mapped, sameGPU bool) {
	ref := shmem.ReadCard[offload.Ref](p.card(rank))
	p.mu.Lock()
	defer p.mu.Unlock()
	if d != p.device || ref.ID == 0 {
		return false, false
	}
	if p.imports.InProcess {
		theirs := offload.DeviceWith(ref.GPU)
		return theirs != nil && d.Reaches(theirs), theirs == d
	}
	if p.tried[rank].id != ref.ID {
		own := ref // a copy, so that ref does not escape to the heap
		p.tried[rank] = probeResult{ref.ID, p.imports.CanMap(d, rank, &own)}
	}
	return p.tried[rank].mapped, ref.GPU == d.ID()
}
