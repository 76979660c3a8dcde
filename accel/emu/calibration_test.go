package emu

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/reduce"
)

func cachedTables(t *testing.T) []string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(costmodel.UserCache()[0], "*"))
	must(t, err)
	return files
}

func tableOf(t *testing.T, d *offload.Device) *costmodel.Table {
	t.Helper()
	table, err := d.Table()
	must(t, err)
	return table
}

func setPolicy(t *testing.T, mode string, log slog.Handler) {
	offload.SetProcessPolicy(offload.NewPolicy(mode, slog.New(log)))
	t.Cleanup(func() { offload.SetProcessPolicy(nil) })
}

func TestGoroutinesShareOneCalibration(t *testing.T) {
	s := newSpy(t)
	gpu, d := s.open(t, 0)
	tables := make([]*costmodel.Table, 16)
	var wg sync.WaitGroup
	for i := range tables {
		wg.Go(func() {
			var err error
			if tables[i], err = d.Table(); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	for i, table := range tables {
		if table != tables[0] {
			t.Errorf("goroutine %d has a table of its own", i)
		}
	}
	// Each calibration makes one stream, and gives back one chunk of the pool. It keeps its pinned memory.
	if streams, releases := s.streams.Load(), s.releases.Load(); streams != 1 || releases != 1 {
		t.Errorf("%d streams and %d releases, want 1 and 1", streams, releases)
	}
	if pool, err := gpu.PoolUsage(); err != nil || pool.Reserved != 0 {
		t.Errorf("calibration left the pool with %+v, %v", pool, err)
	}

	later := s.inAnotherProcess()
	if _, d := later.open(t, 1); *tableOf(t, d) != *tables[0] || later.folds.Load() != 0 {
		t.Errorf("a later opening ran %d kernels, or got another table", later.folds.Load())
	}
}

func TestADamagedCacheIsMeasuredAgain(t *testing.T) {
	s := newSpy(t)
	_, d := s.open(t, 0)
	tableOf(t, d)
	files := cachedTables(t)
	if len(files) != 1 {
		t.Fatalf("the cache holds %v, want one file", files)
	}
	must(t, os.Truncate(files[0], 100))
	for index, measures := range []bool{true, false} {
		later := s.inAnotherProcess()
		_, d := later.open(t, 1+index)
		tableOf(t, d)
		if (later.folds.Load() > 0) != measures {
			t.Errorf("opening %d after the damage ran %d kernels", index, later.folds.Load())
		}
	}
}

func TestCalibrationMakesDo(t *testing.T) {
	for name, c := range map[string]struct {
		prepare func(*testing.T, *spy)
		cached  int
	}{
		"with all that it needs": {func(*testing.T, *spy) {}, 1},
		// Such a table understates the device, so it is not for other jobs.
		"on a device that is nearly full": {func(_ *testing.T, s *spy) { s.maxAlloc = 8 << 20 }, 0},
		"without a cache": {func(t *testing.T, _ *spy) {
			for _, variable := range []string{"XDG_CACHE_HOME", "HOME", "TMPDIR"} {
				t.Setenv(variable, os.DevNull)
			}
		}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSpy(t)
			c.prepare(t, s)
			gpu, _ := s.open(t, 0)
			if rate, err := gpu.MeasuredBandwidth(); err != nil || !(rate > 0) {
				t.Errorf("measured %g, %v", rate, err)
			}
			if files := cachedTables(t); len(files) != c.cached {
				t.Errorf("the cache holds %v, want %d files", files, c.cached)
			}
		})
	}
}

func TestAFailedCalibrationIsTriedAgain(t *testing.T) {
	s := newSpy(t)
	_, d := s.open(t, 0)
	s.failCopies.Store(true)
	if _, err := d.Table(); !errors.Is(err, errInjected) || len(cachedTables(t)) != 0 {
		t.Errorf("got %v and the files %v, want the driver's error and none", err, cachedTables(t))
	}
	setPolicy(t, settings.Auto, slog.DiscardHandler)
	x := accel.Host(bytes.Repeat([]byte{1}, 1<<20))
	if err := accel.Reduce(reduce.Sum, x, x, x); err != nil || x.Elems()[0] != 2 {
		t.Errorf("meanwhile a sum of host operands gave %d, %v", x.Elems()[0], err)
	}
	s.failCopies.Store(false)
	tableOf(t, d)
}

func TestOnlyAChoiceCalibrates(t *testing.T) {
	s := newSpy(t)
	large := accel.Host(make([]float32, 1<<20))
	small := large.Slice(0, 8)
	setPolicy(t, settings.Auto, slog.DiscardHandler)
	must(t, accel.Reduce(reduce.Sum, large, large, large)) // no device is open

	gpu, _ := s.open(t, 0)
	x, err := accel.Alloc[float32](gpu, large.Len())
	must(t, err)
	user := reduce.Func("first", func(dst, x, _ []float32) { copy(dst, x) })
	must(t, errors.Join(
		accel.Copy(x, large), accel.Fill(x, 1),
		accel.Reduce(reduce.Sum, small, small, small),
		accel.Reduce(reduce.Sum, x.Slice(0, 0), x.Slice(0, 0)),
		accel.Reduce(user, x, x, large),
	))
	setPolicy(t, settings.Host, slog.DiscardHandler)
	must(t, accel.Reduce(reduce.Sum, x, x, large))
	setPolicy(t, settings.Device, slog.DiscardHandler)
	must(t, accel.Reduce(reduce.Sum, x, x, x))
	if folds, files := s.folds.Load(), cachedTables(t); folds != 1 || len(files) != 0 {
		t.Errorf("%d kernels ran and the cache holds %v, want the one that was forced and nothing", folds, files)
	}

	var log bytes.Buffer
	setPolicy(t, settings.Auto, slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	must(t, accel.Reduce(reduce.Sum, x, x, large))
	if files := cachedTables(t); len(files) != 1 {
		t.Errorf("after a choice the cache holds %v", files)
	}
	for _, part := range []string{"operator=", "bytes=4194304", `sources="1 pageable, 1 device"`, "host_us=", "device_us="} {
		if !strings.Contains(log.String(), part) {
			t.Errorf("the log lacks %s: %s", part, &log)
		}
	}
}

func TestThePolicyComesFromTheEnvironment(t *testing.T) {
	s := newSpy(t)
	s.open(t, 0)
	offload.SetProcessPolicy(nil)
	t.Cleanup(func() { offload.SetProcessPolicy(nil) })
	x := accel.Host([]int32{1})
	t.Setenv("GOMPI_OFFLOAD", "gpu")
	if err := accel.Reduce(reduce.Sum, x, x, x); err == nil || !strings.Contains(err.Error(), "auto, host, device") {
		t.Errorf("a bad setting gave %v", err)
	}
	t.Setenv("GOMPI_OFFLOAD", "device")
	must(t, accel.Reduce(reduce.Sum, x, x, x))
	if folds := s.folds.Load(); folds != 1 || x.Elems()[0] != 2 {
		t.Errorf("%d kernels gave %v", folds, x.Elems())
	}
}
