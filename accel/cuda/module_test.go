package cuda

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/kernels"
)

// add(x, n, by) adds by to each of the n elements of x.
const addPTX = `.version 7.0
.target sm_75
.address_size 64
.visible .entry add(.param .u64 x, .param .u32 n, .param .u32 by) {
	.reg .pred %p;
	.reg .b32 %r<5>;
	.reg .b64 %d;
	mov.u32 %r0, %ctaid.x;
	mov.u32 %r1, %ntid.x;
	mov.u32 %r2, %tid.x;
	mad.lo.u32 %r0, %r0, %r1, %r2;
	ld.param.u32 %r1, [n];
	setp.ge.u32 %p, %r0, %r1;
	@%p ret;
	ld.param.u64 %d, [x];
	mad.wide.u32 %d, %r0, 4, %d;
	ld.param.u32 %r3, [by];
	ld.global.u32 %r4, [%d];
	add.u32 %r4, %r4, %r3;
	st.global.u32 [%d], %r4;
	ret;
}
.visible .entry nothing() { ret; }
`

func expectSays(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want an error that says %q", err, words)
	}
}

func TestAKernelOfTheProgramsOwn(t *testing.T) {
	needGPU(t)
	r := fixture{tb: t}
	d, err := Open(0)
	r.must(err)
	defer func() { r.must(d.Close()) }()
	const n = 1000
	s, streamErr := d.NewStream()
	x, allocErr := accel.Alloc[int32](d, n)
	// The text is as an editor on Windows saves it.
	m, err := Load(d, []byte("\ufeff"+strings.ReplaceAll(addPTX, "\n", "\r\n")))
	r.must(errors.Join(streamErr, allocErr, err))
	add, addErr := m.Kernel("add")
	nothing, err := m.Kernel("nothing")
	r.must(errors.Join(addErr, err, accel.FillAsync(s, x, 1), nothing.Launch(s, Grid{Blocks: [3]int{1, 2}, Threads: [3]int{1}, SharedBytes: 60 << 10})))
	launch := func() error { return add.Launch(s, Cover(n), Ptr(x), Val(int32(n)), Val(int32(10))) }
	g, err := s.Capture(launch)
	got := make([]int32, n)
	r.must(errors.Join(err, launch(), g.Launch(s), g.Launch(s), accel.CopyAsync(s, accel.Host(got), x), s.Sync(t.Context())))
	if !slices.Equal(got, slices.Repeat([]int32{31}, n)) {
		t.Errorf("after three launches the elements are %v", slices.Compact(got))
	}

	_, err = m.Kernel("absent")
	expectSays(t, err, "none of that name")
	_, err = Load(d, []byte(strings.Replace(addPTX, "mad.lo", "bad.lo", 1)))
	expectSays(t, err, "line 11")
	if cuFuncGetParamInfo.addr != 0 {
		expectSays(t, add.Launch(s, Cover(n), Ptr(x)), "has 3 parameters")
		expectSays(t, add.Launch(s, Cover(n), Ptr(x), Val(n), Val(int32(1))), "argument 1: it has 8 bytes, and the parameter has 4")
	}
	expectSays(t, nothing.Launch(s, Grid{Blocks: [3]int{1}, Threads: [3]int{4096}}), "may not take the grid")
	r.must(errors.Join(s.Sync(t.Context()), g.Close(), m.Close()))
	if err := launch(); !errors.Is(err, accel.ErrClosed) {
		t.Errorf("a launch after Close gives %v", err)
	}

	failure := errors.New("the caller's")
	if err := Do(d, func() error { return errors.Join(run(noContext, cuCtxSynchronize), failure) }); err == nil || err.Error() != failure.Error() {
		t.Errorf("a call that needs the current context gives %v", err)
	}
}

func TestBadArgumentsOfAKernel(t *testing.T) {
	var d *offload.Device
	for says, args := range map[string][]Arg{
		"has 2 parameters, and got 1": {Val(1.0)},
		"argument 0: it has 4 bytes":  {Val(float32(1)), Val(int8(1))},
		"argument 1: it has 8 bytes":  {Val(1.0), Ptr(accel.Buffer[int8]{})},
		"Go memory":                   {Ptr(accel.Host([]int8{1})), Val(int8(1))},
		"string":                      {Val("text"), Val(int8(1))},
		"not from Ptr or Val":         {{}, Val(int8(1))},
	} {
		expectSays(t, checkArgs(d, []int{8, 1}, args), says)
	}
	if err := checkArgs(d, []int{8, 3}, []Arg{Ptr(accel.Buffer[int8]{}), Val([3]uint8{})}); err != nil {
		t.Error(err)
	}
	for _, g := range []Grid{{}, {Blocks: [3]int{1, -1}, Threads: [3]int{1}}, {Blocks: [3]int{1 << 32}, Threads: [3]int{1}}} {
		_, err := g.dimensions()
		expectSays(t, err, "empty, negative or too large")
	}
	if shape, err := Cover(257).dimensions(); err != nil || shape != [...]uintptr{2, 1, 1, 256, 1, 1} {
		t.Errorf("257 threads have the shape %v: %v", shape, err)
	}
	_, err := Load(nil, []byte(addPTX))
	expectSays(t, err, "device is nil")
	_, err = new(Module).Kernel("add")
	expectSays(t, err, "not one from Load")
	expectSays(t, new(Kernel).Launch(opaque.Wrap[accel.Stream](new(offload.Stream)), Cover(1)), "not one from Load")
}

func TestAnImageThatWasCutShortIsRefused(t *testing.T) {
	fatBinary, err := kernels.Image("move")
	if err != nil {
		t.Fatal(err)
	}
	for _, image := range [][]byte{fatBinary, unpack(fatBinary)["sm_90"]} {
		if err := checkImage(image); err != nil {
			t.Error(err)
		}
		expectSays(t, checkImage(image[:len(image)-100]), "needs at least")
		expectSays(t, checkImage(image[:4]), "needs at least")
	}
	expectSays(t, checkImage(nil), "has 0 bytes")
}
