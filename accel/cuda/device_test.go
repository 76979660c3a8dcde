package cuda

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/test/exprtest"
)

// These are refused before the driver is called, so they need none.
func TestBadArguments(t *testing.T) {
	d := new(device)
	s := &stream{device: d}
	second := func(_ driver.Allocation, err error) error { return err }
	sum, avg := kernel(t, fold.Float32, fold.Sum), kernel(t, fold.BFloat16, fold.Avg)
	user := &fold.Kernel{Type: sum.Type, Code: fold.User, Name: "mine"}
	good, odd := []driver.Addr{256}, []driver.Addr{256, 258}
	defined, whole := exprtest.Kernel[float32](exprtest.AbsMax), []driver.Part{{Count: 1}}
	tooMany := slices.Repeat(good, maxOperands+1)
	_, exportErr := d.Export(driver.Allocation{Kind: driver.DeviceMemory, Origin: driver.Unshared})
	_, adoptErr := d.AdoptStream(streamPerThread)
	for i, c := range []struct {
		err         error
		want        string
		unsupported bool
	}{
		{s.Fold(user, fold.Pass{}, good, good, 1), "mine on float32 is not built in", true},
		{s.Fold(sum, fold.Pass{}, nil, good, 1), "needs a source and a destination", false},
		{s.Fold(sum, fold.Pass{}, good, good, -1), "count of -1", false},
		{s.Fold(sum, fold.Pass{}, good, odd, 1), "not aligned", false},
		{s.Fold(avg, fold.Pass{ToPartial: true}, odd, good, 1), "not aligned", false},
		{s.Fold(avg, fold.Pass{}, good, good, 1), "over 0 ranks", false},
		{s.FoldParts(user, good, good, whole), "not built in", true},
		{s.FoldParts(defined, good, good, whole), "not built in", true},
		{s.FoldParts(sum, nil, good, nil), "needs a source and a destination", false},
		{s.FoldParts(sum, good, tooMany, whole), "17 sources", false},
		{s.FoldParts(sum, tooMany, good, slices.Repeat(whole, len(tooMany))), "17 results", false},
		{s.FoldParts(sum, tooMany[:2], good, whole), "1 results in 2 destinations", false},
		{s.FoldParts(sum, good, odd, whole), "not aligned", false},
		{s.FoldParts(sum, good, good, []driver.Part{{}}), "is empty", false},
		{s.FoldParts(sum, good, good, []driver.Part{{First: -1, Count: 1}}), "starts before", false},
		{s.Scan(user, good, good, 1), "not built in", true},
		{s.Scan(defined, good, good, 1), "not built in", true},
		{s.Scan(sum, tooMany, tooMany, 1), "17 sources", false},
		{s.Scan(sum, good, tooMany[:2], 1), "2 results in 1 destinations", false},
		{s.Scan(sum, odd, tooMany[:2], 1), "not aligned", false},
		{s.Scan(sum, good, good, -1), "count of -1", false},
		{s.Move([]driver.Move{{Srcs: 1, Dsts: 1}}, odd), "a move of 0 bytes", false},
		{s.Move([]driver.Move{{Size: 1, Srcs: 1, Dsts: 1}}, good), "they need 2", false},
		{s.Copy(256, 512, -1), "count of -1", false},
		{s.Fill(256, 0, 3, 1), "width of 3", false},
		{s.Record(&event{context: 1}), "another device", false},
		{s.Wait(nil), "another back end", false},
		{second(d.AllocUnshared(0)), "must be positive", false},
		{second(d.Alloc(driver.DeviceMemory, -1)), "must be positive", false},
		{d.Release(driver.Allocation{}), "not allocated, pinned or imported", false},
		{d.Advise(256, 1, 99), "advice 99", true},
		{exportErr, "no plain device allocation", true},
		{adoptErr, "per-thread stream", true},
	} {
		if c.err == nil || !strings.Contains(c.err.Error(), c.want) || errors.Is(c.err, driver.ErrUnsupported) != c.unsupported {
			t.Errorf("case %d: %v, want %q (unsupported: %v)", i, c.err, c.want, c.unsupported)
		}
	}
}

func TestComputeModesAreExplained(t *testing.T) {
	const modeDefault = 0
	refusal := errors.New("the driver's refusal")
	for _, c := range []struct {
		mode int
		mps  bool
		want string // empty if the mode is not the cause
	}{
		{modeDefault, false, ""},
		{modeDefault, true, ""},
		{modeExclusive, false, "gompirun --mps"},
		{modeExclusive, true, ""},
		{modeProhibited, false, "CUDA_VISIBLE_DEVICES"},
		{modeProhibited, true, "CUDA_VISIBLE_DEVICES"},
	} {
		if err := explainMode(c.mode, c.mps, nil); err != nil {
			t.Errorf("%+v: success became %v", c, err)
		}
		err := explainMode(c.mode, c.mps, refusal)
		if !errors.Is(err, refusal) || errors.Is(err, driver.ErrNoDevice) != (c.want != "") || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestNoConcurrentManagedAccessIsExplained(t *testing.T) {
	d := &device{info: driver.Info{Name: "Orin"}}
	s := &stream{device: d}
	for call, err := range map[string]error{
		"Advise":                 d.Advise(256, 1, driver.ReadMostly),
		"Prefetch to the device": s.Prefetch(256, 1, false),
		"Prefetch to the host":   s.Prefetch(256, 1, true),
	} {
		if !errors.Is(err, driver.ErrUnsupported) || !strings.Contains(err.Error(), "Orin has no concurrent managed access") {
			t.Errorf("%s: got %v, want ErrUnsupported that names the GPU and the cause", call, err)
		}
	}
}
