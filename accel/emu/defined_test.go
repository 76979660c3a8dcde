package emu

import (
	"errors"
	"log/slog"
	"slices"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/internal/test/exprtest"
)

func TestHostStandsInUntilAnOperatorIsLoaded(t *testing.T) {
	s := newSpy(t)
	gpu, d := s.open(t, 0)
	tableOf(t, d)
	x, err := accel.Alloc[float32](gpu, 2)
	must(t, err)
	// folds returns how many the device was asked for.
	folds := func(mode string) int64 {
		setPolicy(t, mode, slog.DiscardHandler)
		before, got := s.folds.Load(), []float32{-3, 1}
		must(t, errors.Join(accel.Copy(x, accel.Host(got)),
			accel.Reduce(exprtest.AbsMax, x, x, accel.Host([]float32{2, -4})), accel.Copy(accel.Host(got), x)))
		if !slices.Equal(got, []float32{3, 4}) {
			t.Errorf("under %s: got %v", mode, got)
		}
		return s.folds.Load() - before
	}
	// The operator misses its chance to be loaded before the stream is held.
	held, err := opaque.Unwrap(x.Device()).NewStream()
	release := make(chan error)
	s.failLoads.Store(true)
	must(t, errors.Join(err, held.CallFunc(func(error) error { return <-release })))
	s.failLoads.Store(false)
	if n := folds(settings.Auto) + folds(settings.Device); n != 0 {
		t.Errorf("%d folds on a device that is not ready", n)
	}
	close(release)
	must(t, held.Close())
	if forced, measuring, later := folds(settings.Device), folds(settings.Auto), folds(settings.Auto); forced != 1 || measuring < 2 || later > 1 {
		t.Errorf("%d folds when forced, %d when first weighed and %d later: want 1, several and at most 1", forced, measuring, later)
	}
}
