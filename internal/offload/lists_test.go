package offload

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gompirun/gompi/internal/offload/driver"
)

func listOf(parts ...View) *List {
	l := new(List)
	for _, v := range parts {
		l.Extend(v)
	}
	return l
}

func trackedList(t *testing.T, parts ...View) *List {
	l := listOf(parts...)
	l.Track()
	t.Cleanup(l.Untrack)
	return l
}

func TestAnyRangeOfAListIsCopiedToAnyOther(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	cutUp := func(b []byte) View {
		var parts []View
		for rest := b; len(rest) > 0; {
			size := random.IntN(min(len(rest), 9) + 1)
			parts, rest = append(parts, BytesView(rest[:size])), rest[size:]
		}
		return listOf(parts...).View()
	}
	for range 500 {
		src, dst := make([]byte, 60), make([]byte, 60)
		for i := range src {
			src[i] = byte(1 + i)
		}
		size := random.IntN(40)
		to, from := random.IntN(60-size), random.IntN(60-size)
		want := bytes.Clone(dst)
		copy(want[to:][:size], src[from:])
		check(t, Copy(cutUp(dst).Range(to, size), cutUp(src).Range(from, size)))
		if !bytes.Equal(dst, want) {
			t.Fatalf("copying %d bytes from %d to %d gives %v", size, from, to, dst)
		}
	}
}

func TestNeighbouringSlicesOfABufferAreOnePart(t *testing.T) {
	d, _ := openFake(t, 0)
	x := allocOn(t, d, driver.DeviceMemory)
	if v := listOf(x.Range(0, 10), View{}, x.Range(10, 20)).View(); v != x.Range(0, 30) {
		t.Errorf("the list is %+v", v)
	}
	if v := listOf(x.Range(0, 10), x.Range(11, 20)).View(); !v.IsList() || v.Size() != 30 {
		t.Errorf("with a gap the list is %+v", v)
	}
}

func TestFindOverlapAgreesWithComparingAllPairs(t *testing.T) {
	d, _ := openFake(t, 0)
	memories, random, overlapping := []View{allocOn(t, d, driver.DeviceMemory), BytesView(make([]byte, testSize))}, rand.New(rand.NewPCG(3, 4)), 0
	const trials = 2000
	for range trials {
		var dsts, srcs []View
		for range 1 + random.IntN(4) {
			size := random.IntN(6)
			somewhere := func() View { return memories[random.IntN(2)].Range(random.IntN(20), size) }
			dst := somewhere()
			dsts, srcs = append(dsts, dst), append(srcs, []View{dst, somewhere()}[random.IntN(2)])
		}
		conflicts := func(dst int, other Operand) bool {
			v := map[bool][]View{false: srcs, true: dsts}[other.IsDst][other.Index]
			some, same := Overlap(dsts[dst], v)
			return some && (int(other.Index) != dst || !same)
		}
		want := false
		for dst := range dsts {
			for i := range int32(len(dsts)) {
				want = want || conflicts(dst, Operand{i, false}) || conflicts(dst, Operand{i, true})
			}
		}
		dst, other, found := FindOverlap(dsts, srcs)
		if found != want || found && !conflicts(int(dst.Index), other) {
			t.Fatalf("%+v from %+v: got %v, %v and %t, want %t", dsts, srcs, dst, other, found, want)
		}
		if found {
			overlapping++
		}
	}
	if overlapping < trials/10 || overlapping > trials*9/10 {
		t.Errorf("%d of %d trials overlap, so one outcome is hardly tested", overlapping, trials)
	}
}

func TestFreeingAPartWaitsForTheWorkOnItsList(t *testing.T) {
	for _, untracked := range []bool{false, true} {
		d, _ := openFake(t, 0)
		x, s := allocOn(t, d, driver.DeviceMemory), newStream(t, d)
		l := trackedList(t, allocOn(t, d, driver.DeviceMemory), x)
		o, err := s.Begin(l.View())
		check(t, err)
		o.End()
		if len(x.owner.uses) != 0 {
			t.Error("the use has been recorded for each part")
		}
		finish := keepBusy(t, s)
		if untracked {
			l.Untrack()
		}
		expectWaits(t, "Free", finish, func() error { return Free(x) })
		_, err = s.Begin(l.View())
		expectIs(t, "another use", err, ErrFreed)
	}
}

func TestAPartIsReleasedOnlyWhenItsListIsNotHeld(t *testing.T) {
	released := make(chan error, 1)
	x := OwnedView(make([]byte, 8), func() error {
		released <- nil
		return nil
	})
	v := trackedList(t, x.Range(0, 2), BytesView(make([]byte, 8)), x.Range(4, 4)).View()
	check(t, v.Hold())
	check(t, v.Hold())
	check(t, Free(x))
	expectIs(t, "another hold", v.Hold(), ErrFreed)
	v.Drop()
	expectWaits(t, "the release", v.Drop, func() error { return <-released })
}

func TestANeighbourMapsAListOnceUntilAPartIsRecalled(t *testing.T) {
	x, n := lent(t)
	offer := Offer{Owner: ownerRank, Size: 2 * testSize, Lease: &n.lease}
	for _, v := range []View{x, allocOn(t, x.Device(), driver.DeviceMemory)} {
		offer.Parts = append(offer.Parts, PartRef{n.export(t, v), v.size})
	}
	borrow := func(o Offer, serial uint64) (View, error) {
		loan, err := n.imports.BorrowList(n.device, o, serial)
		defer loan.Return()
		return loan.View, err
	}
	first, err := borrow(offer, 1)
	check(t, err)
	if again, err := borrow(offer, 1); err != nil || again != first || !first.IsList() {
		t.Errorf("the second loan is %+v with the error %v, and the first %+v", again, err, first)
	}

	// Lists that are forgotten while one is on loan leave its parts mapped.
	loan, err := n.imports.BorrowList(n.device, offer, 1)
	check(t, err)
	for serial := range uint64(2 * keptLists) {
		_, err := borrow(offer, 2+serial)
		check(t, err)
	}
	if kept := len(n.imports.lists); kept > keptLists {
		t.Errorf("%d lists are kept", kept)
	}
	expectWaits(t, "the recall", loan.Return, func() error {
		n.Recall(offer.Parts[0].Ref.ID)
		return nil
	})
	n.expectMappings(t, "after the recall", 1)
	if len(n.imports.lists) != 0 {
		t.Errorf("%d lists with the recalled part are kept", len(n.imports.lists))
	}

	short := offer
	short.Parts = slices.Clone(offer.Parts[1:])
	if _, err := borrow(short, 1); err == nil || n.lease.loans.Load() != 0 {
		t.Errorf("a list that is too short gives the error %v, and leaves %d loans", err, n.lease.loans.Load())
	}
}
