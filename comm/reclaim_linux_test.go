package comm_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

// segmentBytes returns how much memory the shared segment of this process's job holds.
func segmentBytes() (int64, error) {
	descriptors, _ := filepath.Glob("/proc/self/fd/*") // the pattern is well formed
	for _, path := range descriptors {
		if target, err := os.Readlink(path); err == nil && strings.Contains(target, "memfd:gompi") {
			var stat syscall.Stat_t
			err := syscall.Stat(path, &stat)
			return 512 * stat.Blocks, err
		}
	}
	return 0, errors.New("the process has no shared segment")
}

func TestTheSharedMemoryOfADeadRankIsGivenBack(t *testing.T) {
	const size = 32 << 20
	outcomes := ranktest.Job{Ranks: 2, Config: comm.Config{Transport: "shm"}}.Outcomes(t, func(ctx context.Context, c *comm.Comm) error {
		if c.Rank() == 1 {
			if err := errors.Join(errorOf(comm.Alloc[byte](c, size)), collective.Barrier(ctx, c), receives(ctx, c, 0, 0, 0)); err != nil {
				return err
			}
			os.Exit(0)
		}
		barrierErr := collective.Barrier(ctx, c)
		before, err := segmentBytes()
		if err = errors.Join(barrierErr, err); err != nil || before < size {
			return fmt.Errorf("with a buffer of %d bytes, the segment holds %d: %w", size, before, err)
		}
		err = errors.Join(comm.Send(ctx, c, one(0), 1, 0), ranktest.Says(collective.Barrier(ctx, c), comm.ErrPeerLost))
		for held := before; err == nil && held > before-size/2; held, err = segmentBytes() {
			if ctx.Err() != nil {
				return fmt.Errorf("after the death, the segment still holds %d bytes", held)
			}
			time.Sleep(time.Millisecond)
		}
		return err
	})
	for rank, o := range outcomes {
		if o.Status != 0 {
			t.Errorf("rank %d ended with status %d: %s", rank, o.Status, o.Output)
		}
	}
}
