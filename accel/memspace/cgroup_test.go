package memspace

import (
	"errors"
	"strings"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/sys/limits/limitstest"
	"github.com/gompirun/gompi/internal/sys/numa/numatest"
)

func TestAllocNamesTheLimitOfACgroup(t *testing.T) {
	pretend(t, limitstest.WithMemoryLimit(numatest.NoNUMA(), 4<<20))
	p := newPool(t, must(Host()), Options{})
	if _, err := Alloc[byte](p, 5<<20); !errors.Is(err, accel.ErrOutOfMemory) || !strings.Contains(err.Error(), limitstest.MemoryFile) {
		t.Errorf("got %v, want an error that names the limit", err)
	}
	check(t, must(Alloc[byte](p, 1<<20)).Free())
}
