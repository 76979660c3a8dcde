package memspace

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"testing"
	"unsafe"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/sys/numa"
	"github.com/gompirun/gompi/internal/sys/numa/numatest"
)

// These tests ask the kernel. They say most with several nodes: see internal/sys/numa/qemu.

const mib = 1 << 20

func realHost(t *testing.T) Space {
	numatest.Nodes(t)
	return must(Host())
}

func only(s Space, ids ...int) Space {
	return s.Filter(func(t Target) bool { return slices.Contains(ids, t.ID()) })
}

func backwards(s Space) Space { return s.Sort(func(a, b Target) int { return b.ID() - a.ID() }) }

func buffer(t *testing.T, p *Pool, size int) accel.Buffer[byte] {
	b := must(Alloc[byte](p, size))
	t.Cleanup(func() { check(t, b.Free()) })
	return b
}

func expectOn(t *testing.T, what any, b accel.Buffer[byte], id int) {
	t.Helper()
	if got := must(Locate(b)); !maps.Equal(got, map[int]int64{id: int64(b.Len())}) {
		t.Errorf("%v: the bytes by node are %v, want all %d on node %d", what, got, b.Len(), id)
	}
}

func TestEveryPolicyOnEveryTarget(t *testing.T) {
	host := realHost(t)
	for target := range host.All() {
		for policy := range Local + 1 {
			p := newPool(t, only(host, target.ID()), Options{Policy: policy})
			b := buffer(t, p, mib+5)
			expectOn(t, policy, b, target.ID())
			expectOn(t, "a slice", b.Slice(4000, 9000), target.ID())
			if usage := p.Usage(); usage.Unplaced != 0 {
				t.Errorf("%v: %+v", policy, usage)
			}
		}
	}
}

func TestOrderCounts(t *testing.T) {
	s := backwards(realHost(t))
	ids := s.ids()
	expectOn(t, Preferred, buffer(t, newPool(t, s, Options{}), mib), ids[0])
	blocked := newPool(t, s, Options{Policy: Blocked})
	b := buffer(t, blocked, len(ids)*mib)
	for i, id := range ids {
		expectOn(t, fmt.Sprint("block ", i), b.Slice(i*mib, (i+1)*mib), id)
	}
	expectOn(t, "fewer pages than targets", buffer(t, blocked, 1), ids[0])
}

func TestInterleaved(t *testing.T) {
	const each = 8 * mib
	s := realHost(t)
	got := must(Locate(buffer(t, newPool(t, s, Options{Policy: Interleaved}), s.Len()*each)))
	for _, id := range s.ids() {
		if got[id] < each-2*mib || got[id] > each+2*mib { // a kernel may choose huge pages itself
			t.Errorf("the bytes by node are %v, want about %d on each", got, each)
		}
	}
}

func TestLocalFollowsTheCaller(t *testing.T) {
	p := newPool(t, realHost(t), Options{Policy: Local})
	numatest.OnEachNode(t, func(n numa.Node) {
		if n.Usable {
			b := must(Alloc[byte](p, mib))
			expectOn(t, Local, b, n.ID)
			check(t, b.Free()) // the next node must not get it
		}
	})
}

func TestHugePages(t *testing.T) {
	host := realHost(t)
	last := host.ids()[host.Len()-1]
	p, err := NewPool(only(host, last), Options{Policy: Strict, HugePages: true})
	if err != nil && !numatest.InVM() {
		t.Skip(err)
	}
	defer must(p, err).Close()
	b := buffer(t, p, 1)
	start := uintptr(unsafe.Pointer(&b.Elems()[0]))
	if used := p.Usage().Used; used <= int64(os.Getpagesize()) || int64(start)%used != 0 {
		t.Errorf("%d bytes at %#x are no huge page", used, start)
	}
	expectOn(t, "a huge page", b, last)
	pattern := fmt.Sprintf(`(?ms)^0*%x-.*?^AnonHugePages: +(\d+) kB.*?^VmFlags:[^\n]*?( hg|$)`, start)
	found := regexp.MustCompile(pattern).FindStringSubmatch(string(must(os.ReadFile("/proc/self/smaps"))))
	if found == nil || found[2] != " hg" || numatest.InVM() && found[1] == "0" {
		t.Errorf("the kernel was not asked for a huge page, or gave none: %q", found)
	}
}

func TestOnlyStrictFailsWhereTheKernelRefuses(t *testing.T) {
	host := must(Host())
	numatest.Refusing(t, func() {
		for policy := range Local + 1 {
			p := newPool(t, host, Options{Policy: policy})
			b, err := Alloc[byte](p, mib)
			want := Usage{1, mib, mib, mib, mib}
			if policy == Strict {
				want = Usage{}
			} else if _, err := Locate(b); !errors.Is(err, ErrRefused) {
				t.Errorf("Locate: %v", err)
			}
			if got := p.Usage(); got != want || errors.Is(err, ErrRefused) != (policy == Strict) {
				t.Errorf("%v: got %+v and %v, want %+v", policy, got, err, want)
			}
			check(t, b.Free())
		}
	})
}

func inVM(t *testing.T) Space {
	if !numatest.InVM() {
		t.Skip("it needs the machine that internal/sys/numa/qemu starts")
	}
	return realHost(t)
}

func TestFirmware(t *testing.T) {
	host := inVM(t)
	if got, want := predefinedSpaces(), "[0 1 2 3] [3] [2 1] [1 0] [2]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for _, policy := range []Policy{Local, Strict} {
		p := newPool(t, only(host, 2, 3), Options{Policy: policy})
		numatest.OnEachNode(t, func(n numa.Node) { expectOn(t, policy, buffer(t, p, mib), n.ID+2) })
	}
}

func TestAFullTarget(t *testing.T) {
	host := inVM(t)
	strict := newPool(t, only(host, 2), Options{Policy: Strict})
	for {
		b, err := Alloc[byte](strict, 2*mib)
		if errors.Is(err, accel.ErrOutOfMemory) {
			break
		}
		expectOn(t, Strict, must(b, err), 2)
		t.Cleanup(func() { check(t, b.Free()) })
	}
	if used := strict.Usage().Used; used < 64*mib {
		t.Errorf("only %d bytes fit", used)
	}
	expectOn(t, "the next target with room", buffer(t, newPool(t, backwards(only(host, 1, 2)), Options{}), 48*mib), 1)
	if got := must(Locate(buffer(t, newPool(t, only(host, 2), Options{}), 48*mib))); got[2] == 0 || len(got) < 2 {
		t.Errorf("a preferred target does not overflow: %v", got)
	}
}
