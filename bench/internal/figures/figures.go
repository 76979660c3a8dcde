// Package figures averages and formats the numbers that the benchmarks print. It keeps no state.
package figures

import (
	"fmt"
	"math"
	"slices"
)

// Median returns the middle one of one or more values, or the mean of the middle two.
func Median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// GeometricMean returns that of one or more ratios.
func GeometricMean(ratios []float64) float64 {
	sum := 0.0
	for _, ratio := range ratios {
		sum += math.Log(ratio)
	}
	return math.Exp(sum / float64(len(ratios)))
}

// Rounded rounds to the four decimals that JSON lines have.
func Rounded(x float64) float64 { return math.Round(x*1e4) / 1e4 }

// Short prints a number with about four significant digits, and no exponent.
func Short(x float64) string {
	decimals := 3
	for limit := 10.0; x >= limit && decimals > 0; limit *= 10 {
		decimals--
	}
	return fmt.Sprintf("%.*f", decimals, x)
}

// Size prints bytes in the largest binary unit that divides them.
func Size(bytes int) string {
	units := []string{"B", "KiB", "MiB", "GiB"}
	for len(units) > 1 && bytes > 0 && bytes%1024 == 0 {
		bytes, units = bytes/1024, units[1:]
	}
	return fmt.Sprintf("%d %s", bytes, units[0])
}
