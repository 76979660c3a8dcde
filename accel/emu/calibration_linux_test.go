package emu

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/offload/driver"
)

func TestProcessesShareOneCalibration(t *testing.T) {
	const variable, measured, loaded = "GOMPI_TEST_DEVICE_ID", "this process measured", "this process loaded"
	if id := os.Getenv(variable); id != "" {
		s := &spy{id: driver.UUID([]byte(id))}
		_, d := s.open(t, 0)
		tableOf(t, d)
		fmt.Println(map[bool]string{true: measured, false: loaded}[s.folds.Load() > 0])
		return
	}
	s := newSpy(t)
	outputs := make([]string, 4)
	var children errgroup.Group
	for i := range outputs {
		children.Go(func() error {
			child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
			child.Env = append(os.Environ(), variable+"="+string(s.id[:]))
			out, err := child.CombinedOutput()
			outputs[i] = string(out)
			return err
		})
	}
	err := children.Wait()
	if all := strings.Join(outputs, ""); err != nil || strings.Count(all, measured) != 1 || strings.Count(all, loaded) != len(outputs)-1 {
		t.Errorf("want one process to measure and the others to load; got %v and\n%s", err, all)
	}
}

// Each opening holds its own lock, so a second one here stands for another process.
func TestEstimatesKnowOfASharedDevice(t *testing.T) {
	k, err := fold.Lookup(fold.Float32, fold.Sum)
	must(t, err)
	onDevice := costmodel.PlaceCounts{costmodel.Resident: 1}
	m := costmodel.Reduction{Kernel: k, Bytes: 8, Srcs: onDevice, Dsts: onDevice, Medium: costmodel.Links, Ranks: 2, Slab: 1 << 20}
	s := newSpy(t)
	s.timeSliced = true
	_, first := s.open(t, 0)
	alone, err := first.Estimate(m)
	must(t, err)
	_, second := s.inAnotherProcess().open(t, 1)
	together, err := second.Estimate(m)
	must(t, err)

	table := tableOf(t, first)
	m.Sharers = 1
	wantAlone := table.Estimate(m)
	m.Sharers, m.Switch = 2, tuning.Switch
	if wantTogether := table.Estimate(m); alone != wantAlone || together != wantTogether || alone == together {
		t.Errorf("alone %v and together %v, want %v and %v", alone, together, wantAlone, wantTogether)
	}
}
