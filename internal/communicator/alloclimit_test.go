package communicator

import (
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/sys/limits"
	"github.com/gompirun/gompi/internal/sys/limits/limitstest"
)

func TestPrivateMemoryStaysWithinACgroup(t *testing.T) {
	memory := limits.FindCgroups(limitstest.WithMemoryLimit(fstest.MapFS{}, 4<<20)).Memory()
	if _, err := mapPrivate(5<<20, memory); err == nil || !strings.Contains(err.Error(), limitstest.MemoryFile) {
		t.Errorf("got %v, want an error that names the limit", err)
	}
	b, err := mapPrivate(1<<20+1, memory)
	if err == nil {
		err = unix.Munmap(b)
	}
	if err != nil {
		t.Error(err)
	}
}
