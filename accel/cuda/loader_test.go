package cuda

import (
	"testing"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/kernelplan"
)

func TestLoadCompletesWhatAFoldHasLoaded(t *testing.T) {
	r := newFixture(t)
	d, k, x := r.device.(*device), kernel(t, fold.Float32, fold.Sum), r.operands(1, 4)
	r.must(r.stream.Fill(x[0], 0, 4, 1))
	r.must(r.stream.Fold(k, fold.Pass{}, x, x, 1))
	r.wait()
	r.must(d.Load(k))
	for _, f := range []form{twoSources, manySources, scan} {
		if e := (entry{kernelplan.VariantOf(k, fold.Pass{}).Operator, f}); d.kernels.functions[e.index()].Load() == 0 {
			t.Errorf("%s is not loaded", e.name())
		}
	}
}
