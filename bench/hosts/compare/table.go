package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/gompirun/gompi/bench/internal/figures"
	"github.com/gompirun/gompi/internal/settings"
)

// print writes a row for each size, and then the geometric means of the ratios.
func (r results) print(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintf(w, "size\trounds\t%s\tauto ran\tauto/best\tOpen MPI/auto\t\n", strings.Join(r.contenders, "\t"))
	var regrets, leads []float64
	for _, size := range r.sizes() {
		samples := r.bySize[size]
		fmt.Fprintf(w, "%s\t%d\t", figures.Size(size), len(samples[settings.Auto]))
		best := math.NaN()
		for _, contender := range r.contenders {
			us := medianTime(contender, samples[contender])
			if slices.Contains(forced, contender) && (us < best || math.IsNaN(best)) {
				best = us
			}
			fmt.Fprintf(w, "%s\t", figure(us, 1))
		}
		auto := medianTime(settings.Auto, samples[settings.Auto])
		regret, lead := auto/best, medianTime(openMPI, samples[openMPI])/auto
		regrets, leads = append(regrets, regret), append(leads, lead)
		fmt.Fprintf(w, "%s\t%s\t%s\t\n", algorithms(samples[settings.Auto]), figure(regret, 2), figure(lead, 2))
	}
	fmt.Fprintf(w, "%sgeometric mean\t%s\t%s\t\n\n", strings.Repeat("\t", 2+len(r.contenders)),
		figure(figures.GeometricMean(regrets), 2), figure(figures.GeometricMean(leads), 2))
	return w.Flush()
}

// medianTime returns NaN if there is no sample. A forced algorithm has none where gompi ran another in its place.
func medianTime(contender string, samples []sample) float64 {
	var times []float64
	for _, s := range samples {
		if s.Algorithm == contender || !slices.Contains(forced, contender) {
			times = append(times, s.Micros)
		}
	}
	if times == nil {
		return math.NaN()
	}
	return figures.Median(times)
}

// algorithms names those that ran. Each round measures the network anew, so they may differ.
func algorithms(samples []sample) string {
	var names []string
	for _, s := range samples {
		names = append(names, s.Algorithm)
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ",")
}

func figure(x float64, decimals int) string {
	if math.IsNaN(x) {
		return "-"
	}
	return strconv.FormatFloat(x, 'f', decimals, 64)
}
