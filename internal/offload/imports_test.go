package offload

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/gompirun/gompi/internal/offload/driver"
)

var errPassing = errors.New("the driver is busy")

// lent returns device memory of an owner, and a neighbour that may borrow it.
func lent(t *testing.T) (View, *neighbour) {
	d, _ := openFake(t, 0)
	return allocOn(t, d, driver.DeviceMemory), newNeighbour(t)
}

// try borrows what is offered and returns it, and checks that no loan is left.
func (n *neighbour) try(t *testing.T, d *Device, o Offer) error {
	t.Helper()
	loan, err := n.imports.Borrow(d, o)
	loan.Return()
	if loans := n.lease.loans.Load(); loans != 0 {
		t.Errorf("the lease has %d loans after the error %v", loans, err)
	}
	return err
}

func TestEachDeviceHasItsOwnMapping(t *testing.T) {
	x, n := lent(t)
	second, secondFake := openFake(t, 1)
	offer := n.offer(n.export(t, x), testSize)
	alternate := func() {
		for _, d := range []*Device{n.device, second, n.device, second} {
			loan, err := n.imports.Borrow(d, offer)
			if err != nil || loan.Device() != d {
				t.Fatalf("%v gets a mapping on %v, or the error %v", d, loan.Device(), err)
			}
			loan.Return()
		}
	}
	secondFake.expectCalls(t, "the second device", driverCalls{imports: 1, release: 1}, func() {
		n.fake.expectCalls(t, "the first device", driverCalls{imports: 1, release: 1}, func() {
			alternate()
			if !n.Recall(offer.Ref.ID) {
				t.Error("the allocation is not unmapped")
			}
		})
	})
}

func TestDropTakesOnlyWhatItNames(t *testing.T) {
	x, n := lent(t)
	for _, owner := range []int{1, 2} {
		for _, id := range []uint64{1, 2} {
			ref := Ref{ID: id, Size: testSize, GPU: x.Device().info.UUID}
			check(t, n.try(t, n.device, Offer{Owner: owner, Ref: &ref, Size: testSize, Lease: &n.lease}))
		}
	}
	if !n.imports.Drop(3, 1) || !n.imports.Drop(1, 3) {
		t.Error("what was never mapped is not unmapped")
	}
	n.expectMappings(t, "with two allocations of each of two owners", 4)
	n.imports.Drop(1, 1)
	n.expectMappings(t, "after Drop", 3)
	n.imports.DropOwner(2)
	n.expectMappings(t, "after DropOwner", 1)
	n.imports.Close()
	n.expectMappings(t, "after Close", 0)
}

func TestALoanKeepsItsMapping(t *testing.T) {
	for name, drop := range map[string]func(*Imports, uint64){
		"Drop":      func(m *Imports, id uint64) { m.Drop(ownerRank, id) },
		"DropOwner": func(m *Imports, _ uint64) { m.DropOwner(ownerRank) },
		"Close":     func(m *Imports, _ uint64) { m.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			x, n := lent(t)
			id, loan := n.export(t, x).ID, n.borrow(t, x)
			addr := loan.Addr()
			expectWaits(t, name, func() {
				if !n.fake.has(addr) || n.lease.loans.Load() != 1 {
					t.Error("the loan has lost its mapping or its lease")
				}
				loan.Return()
				loan.Return()
			}, func() error {
				drop(&n.imports, id)
				return nil
			})
			if n.fake.has(addr) || n.lease.loans.Load() != 0 {
				t.Error("the mapping or the lease outlives the loan")
			}
		})
	}
}

func TestDropInACollectiveReportsWhatIsStillMapped(t *testing.T) {
	x, n := lent(t)
	id, mapped := n.export(t, x).ID, n.use(t, x)
	finish := holdByCollective(t, newStream(t, n.device))
	for range 2 {
		if n.Recall(id) {
			t.Error("Drop reports that the allocation is unmapped")
		}
	}
	finish()
	eventually(t, "the allocation is unmapped", func() bool { return n.imports.Len() == 0 && !n.fake.has(mapped.Addr()) })
}

func TestMappingsEndWithTheirDevice(t *testing.T) {
	x, n := lent(t)
	n.use(t, x)
	check(t, n.device.Close())
	expectIs(t, "Borrow", n.try(t, n.device, n.offer(n.export(t, x), testSize)), ErrClosed)
	check(t, Free(x))
	eventually(t, "the mapping is forgotten", func() bool { return n.imports.Len() == 0 })
}

func TestARevokedLeaseLendsNothing(t *testing.T) {
	x, n := lent(t)
	offer := n.offer(n.export(t, x), testSize)
	n.lease.number.Store(1)
	n.fake.expectCalls(t, "a refusal", driverCalls{}, func() { expectIs(t, "Borrow", n.try(t, n.device, offer), ErrRevoked) })
	offer.Number = 1
	check(t, n.try(t, n.device, offer))
	n.lease.number.Store(2)
	expectIs(t, "Borrow of what is mapped", n.try(t, n.device, offer), ErrRevoked)
	_, err := BorrowOwn(x, &n.lease, 1)
	expectIs(t, "BorrowOwn", err, ErrRevoked)
}

func TestALoanWithinTheProcessKeepsFreedMemory(t *testing.T) {
	d, f := openFake(t, 0)
	x, lease := allocOn(t, d, driver.DeviceMemory), new(fakeLease)
	check(t, errors.Join(x.Hold(), Free(x)))
	loan, err := BorrowOwn(x, lease, 0)
	check(t, err)
	x.Drop()
	if !x.owner.releaseOwed.Load() || lease.loans.Load() != 1 {
		t.Error("the loan does not hold the memory and the lease")
	}
	loan.Return()
	eventually(t, "the memory is released", func() bool { return !f.has(x.Addr()) })
}

func TestARefOutOfRangeIsRefused(t *testing.T) {
	x, n := lent(t)
	good := n.export(t, x)
	n.use(t, x)
	for _, c := range []struct {
		offset, allocation int64
		size               int
	}{
		{-1, testSize, 1},
		{0, testSize, testSize + 1},
		{testSize, testSize, 1},
		{math.MaxInt64, testSize, 1},
		{testSize + 1, testSize, -1},
		{0, math.MinInt64, 1},
		{testSize, 2 * testSize, 1}, // this is within the ref, but not within what is mapped under its ID
	} {
		ref := good
		ref.Offset, ref.Size = c.offset, c.allocation
		if n.try(t, n.device, n.offer(ref, c.size)) == nil {
			t.Errorf("%+v is accepted", c)
		}
	}
	n.fake.expectCalls(t, "a ref to nothing", driverCalls{}, func() {
		if n.try(t, n.device, n.offer(Ref{GPU: good.GPU}, 0)) == nil {
			t.Error("a ref of memory that was not exported is accepted")
		}
	})
	check(t, n.try(t, n.device, n.offer(good, testSize)))
	expectReturns(t, "Drop", func() error {
		n.Recall(good.ID)
		return nil
	})
}

func TestAFailedExportIsTriedAgainUnlessItIsLasting(t *testing.T) {
	d, f := openFake(t, 0)
	n := newNeighbour(t)
	for cause, wantAgain := range map[error]bool{errPassing: true, driver.ErrOutOfMemory: true, driver.ErrUnsupported: false} {
		x := allocOn(t, d, driver.DeviceMemory)
		f.exportErr = cause
		if ref, ok := Export(x, n); ok || ref != (Ref{GPU: d.ID()}) {
			t.Errorf("%v: exported as %+v", cause, ref)
		}
		f.exportErr = nil
		if _, ok := Export(x, n); ok != wantAgain {
			t.Errorf("%v: the second try gives %v", cause, ok)
		}
		n.use(t, allocOn(t, d, driver.DeviceMemory))
	}
}

func TestOnlyPlainDeviceMemoryIsExported(t *testing.T) {
	d, f := openFake(t, 0)
	unshared, err := d.AllocUnshared(testSize)
	check(t, err)
	n := newNeighbour(t)
	for name, v := range map[string]View{
		"managed": allocOn(t, d, driver.ManagedMemory), "unshared": unshared,
		"wrapped unshared": arena{addr: unshared.Addr()}.wrap(t, d, 0), "imported": n.use(t, allocOn(t, d, driver.DeviceMemory)),
	} {
		f.expectCalls(t, name, driverCalls{}, func() {
			if _, ok := Export(v, n); ok {
				t.Errorf("%s memory is exported", name)
			}
		})
	}
}

func TestAPassingFailureToImportIsTriedAgain(t *testing.T) {
	x, n := lent(t)
	offer := n.offer(n.export(t, x), testSize)
	for _, n.fake.importErr = range []error{errPassing, driver.ErrOutOfMemory, nil} {
		err := n.try(t, n.device, offer)
		if !errors.Is(err, n.fake.importErr) || errors.Is(err, ErrUnreachable) || n.imports.Unreachable(n.device, ownerRank, offer.Ref) {
			t.Errorf("the driver's %v gives %v, or is remembered", n.fake.importErr, err)
		}
	}
}

func TestALastingFailureToImportIsRememberedForItsPair(t *testing.T) {
	x, n := lent(t)
	offer := n.offer(n.export(t, x), testSize)
	p, log := logPolicy(t)
	n.imports.Logger, n.fake.importErr = p.log, driver.ErrUnsupported
	expectIs(t, "the first try", n.try(t, n.device, offer), ErrUnreachable)
	n.fake.importErr = nil
	another := n.export(t, allocOn(t, x.Device(), driver.DeviceMemory))
	n.fake.expectCalls(t, "later tries", driverCalls{}, func() {
		expectIs(t, "the same allocation", n.try(t, n.device, offer), ErrUnreachable)
		expectIs(t, "another of that GPU", n.try(t, n.device, n.offer(another, testSize)), ErrUnreachable)
	})
	if !n.imports.Unreachable(n.device, ownerRank, offer.Ref) {
		t.Error("the pair is not known to be unreachable")
	}
	if strings.Count(log.String(), "goes through the host") != 1 {
		t.Errorf("want the refusal logged once, and the log is %q", log)
	}

	third, _ := openFake(t, 1)
	otherOwner := offer
	otherOwner.Owner++
	for what, err := range map[string]error{
		"another device":           n.try(t, third, offer),
		"another owner":            n.try(t, n.device, otherOwner),
		"another GPU of the owner": n.try(t, n.device, n.offer(n.export(t, allocOn(t, third, driver.DeviceMemory)), testSize)),
	} {
		expectIs(t, what, err, nil)
	}
}
