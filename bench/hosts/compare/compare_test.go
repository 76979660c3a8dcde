package main

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestLaterRoundsRotateAndLeaveOutWhatTakesTooLong(t *testing.T) {
	took := map[int]time.Duration{8: time.Second, 1 << 20: 20 * time.Second}
	var order []string
	r, err := measure([]string{"auto", "direct"}, 3, time.Minute, func(contender string, sizes []int) (samples []sample, _ error) {
		order = append(order, contender)
		if sizes == nil {
			sizes = []int{8, 1 << 20}
		}
		for _, size := range sizes {
			samples = append(samples, sample{Bytes: size, took: took[size]})
		}
		return samples, nil
	})
	if want := []string{"auto", "direct", "direct", "auto", "auto", "direct"}; err != nil || !slices.Equal(order, want) {
		t.Errorf("the order is %v and the error %v, want %v", order, err, want)
	}
	if small, large := len(r.bySize[8]["direct"]), len(r.bySize[1<<20]["direct"]); small != 3 || large != 1 {
		t.Errorf("the sizes have %d and %d samples, want 3 and 1", small, large)
	}
}

func TestTheTableHasMediansAndRatios(t *testing.T) {
	ran := func(algorithm string, times ...float64) (samples []sample) {
		for _, us := range times {
			samples = append(samples, sample{Algorithm: algorithm, Micros: us})
		}
		return samples
	}
	r := results{[]string{"auto", "doubling", "halving", openMPI}, map[int]map[string][]sample{
		8:       {"auto": ran("doubling", 90, 10, 8), "doubling": ran("doubling", 9, 11), "halving": ran("halving", 30), openMPI: ran("", 20)},
		2 << 20: {"auto": ran("direct", 400), "doubling": ran("doubling", 100), "halving": ran("direct", 1), openMPI: ran("", 3200)},
	}}
	var out strings.Builder
	err := r.print(&out)
	want := `size rounds auto doubling halving Open MPI auto ran auto/best Open MPI/auto
		8 B 3 10.0 10.0 30.0 20.0 doubling 1.00 2.00
		2 MiB 1 400.0 100.0 - 3200.0 direct 4.00 8.00
		geometric mean 2.00 4.00`
	if err != nil || !slices.Equal(strings.Fields(out.String()), strings.Fields(want)) {
		t.Errorf("got the error %v and the table\n%s", err, &out)
	}
}

func TestOtherOutputIsSkipped(t *testing.T) {
	samples, err := readSamples(strings.NewReader("a warning\nanother{\"bytes\":8,\"us\":1.5} and more\n"))
	if err != nil || len(samples) != 1 || samples[0].Bytes != 8 || samples[0].Micros != 1.5 {
		t.Errorf("got %v and the error %v", samples, err)
	}
}

func TestBadCommandLinesAreExplained(t *testing.T) {
	for line, want := range map[string]string{
		"":                         "want a placement",
		"aaaa":                     "two or more hosts",
		"ab -rounds 3":             "flags come first",
		"-collective barrier aabb": "-collective wants",
		"-rounds 0 aabb":           "above zero",
	} {
		if _, err := parseOptions(strings.Fields(line)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got the error %v, want one with %q", line, err, want)
		}
	}
}
