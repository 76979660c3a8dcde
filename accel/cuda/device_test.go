package cuda

import (
	"errors"
	"strings"
	"testing"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// These are refused before the driver is called, so they need none.
func TestBadArguments(t *testing.T) {
	d := new(device)
	s := &stream{device: d}
	second := func(_ driver.Allocation, err error) error { return err }
	sum, avg := kernel(t, fold.Float32, fold.Sum), kernel(t, fold.BFloat16, fold.Avg)
	user := &fold.Kernel{Type: sum.Type, Code: fold.User, Name: "mine"}
	good, odd := []driver.Addr{256}, []driver.Addr{256, 258}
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
