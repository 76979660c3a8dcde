package bench

import (
	"fmt"
	"strings"

	"github.com/gompirun/gompi/bench/internal/figures"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/settings"
)

// The kinds of line that the model command prints as JSON.
const (
	tableRecord   = "table"
	cellRecord    = "cell"
	summaryRecord = "summary"
)

const (
	// threshold is the rule that the model is held against: the device from this size on,
	// wherever the operands are.
	threshold = 100 << 10
	// A time is close to the better forced one within this ratio, or these microseconds.
	closeRatio  = 1.1
	closeMicros = 3
)

// A tableNote holds the measurements behind one path's estimates.
type tableNote struct {
	Record  string           `json:"record"`
	Path    string           `json:"path"`
	Device  string           `json:"device_id"`
	Name    string           `json:"name"`
	Driver  string           `json:"driver"`
	CPU     string           `json:"cpu"`
	SIMD    string           `json:"simd"`
	Threads int              `json:"threads"`
	Sizes   []int            `json:"sizes"` // of the table's curves
	Table   *costmodel.Table `json:"table"`
}

func (t tableNote) String() string {
	return fmt.Sprintf("# %s: %s (%s); %s; %s, GOMAXPROCS=%d\n", t.Path, t.Device, t.Name, t.CPU, t.SIMD, t.Threads)
}

// An outcome is how a cell went under one setting.
type outcome struct {
	Micros    float64   `json:"us"`
	Batches   []float64 `json:"batches_us"`
	Operator  string    `json:"operator"`
	Algorithm string    `json:"algorithm,omitempty"`
}

func newOutcome(means []float64, route comm.Route) outcome {
	o := outcome{Micros: micros(figures.Median(means)), Operator: route.Operator, Algorithm: route.Algorithm}
	for _, mean := range means {
		o.Batches = append(o.Batches, micros(mean))
	}
	return o
}

type modelRow struct {
	Record          string                `json:"record"`
	Path            string                `json:"path"`
	Ranks           int                   `json:"ranks"`
	Placement       string                `json:"placement"`
	Sources         costmodel.PlaceCounts `json:"sources"`
	Destinations    costmodel.PlaceCounts `json:"destinations"`
	Type            string                `json:"type"`
	Op              string                `json:"op"`
	Bytes           int                   `json:"bytes"`
	NetworkLatency  float64               `json:"network_latency_s,omitempty"`
	NetworkByte     float64               `json:"network_byte_s,omitempty"`
	HostEstimate    float64               `json:"host_estimate_us"`
	DeviceEstimate  float64               `json:"device_estimate_us"`
	Host            outcome               `json:"host"`
	Device          outcome               `json:"device"`
	Auto            outcome               `json:"auto"`
	Regret          float64               `json:"regret"`
	Threshold       float64               `json:"threshold_us"`
	ThresholdRegret float64               `json:"threshold_regret"`
}

func (r modelRow) best() float64 { return min(r.Host.Micros, r.Device.Micros) }

// judge works out the regrets from the times.
func (r *modelRow) judge() {
	r.Threshold = r.Host.Micros
	if r.Bytes >= threshold {
		r.Threshold = r.Device.Micros
	}
	r.Regret, r.ThresholdRegret = figures.Rounded(r.Auto.Micros/r.best()), figures.Rounded(r.Threshold/r.best())
}

func (r modelRow) cells() []cell {
	regret := func(micros, ratio float64) string {
		if isClose(micros, r.best()) {
			return fmt.Sprintf("%.2f ", ratio)
		}
		return fmt.Sprintf("%.2f!", ratio)
	}
	return []cell{
		{"path", -5, r.Path}, {"placement", -9, r.Placement}, {"size", 8, figures.Size(r.Bytes)},
		{"est host", 8, figures.Short(r.HostEstimate)}, {"est dev", 8, figures.Short(r.DeviceEstimate)}, {"choice", -6, r.Auto.Operator},
		{"host µs", 8, figures.Short(r.Host.Micros)}, {"dev µs", 8, figures.Short(r.Device.Micros)}, {"auto µs", 8, figures.Short(r.Auto.Micros)},
		{"regret ", 7, regret(r.Auto.Micros, r.Regret)},
		{"fixed µs", 8, figures.Short(r.Threshold)}, {"regret ", 7, regret(r.Threshold, r.ThresholdRegret)},
	}
}

func isClose(micros, best float64) bool { return micros <= max(best*closeRatio, best+closeMicros) }

// A score says how a way of choosing did over all cells.
type score struct {
	Close       int     `json:"close"`
	CloseShare  float64 `json:"close_share"`
	ChoseHost   int     `json:"chose_host"`
	ChoseDevice int     `json:"chose_device"`
	Worst       worst   `json:"worst"`
	// WorstMiss leaves out the close cells, where nanoseconds can make a large ratio.
	WorstMiss worst `json:"worst_miss,omitzero"`
}

type worst struct {
	Regret float64 `json:"regret"`
	Cell   string  `json:"cell"`
}

func (w *worst) consider(r modelRow, regret float64) {
	if regret > w.Regret {
		*w = worst{regret, fmt.Sprintf("%s, %s, %s", r.Path, r.Placement, figures.Size(r.Bytes))}
	}
}

func (w worst) String() string {
	if w.Cell == "" {
		return "none"
	}
	return fmt.Sprintf("%.2f (%s)", w.Regret, w.Cell)
}

func (s *score) add(r modelRow, micros, regret float64, onDevice bool) {
	s.Worst.consider(r, regret)
	if isClose(micros, r.best()) {
		s.Close++
	} else {
		s.WorstMiss.consider(r, regret)
	}
	if onDevice {
		s.ChoseDevice++
	} else {
		s.ChoseHost++
	}
	s.CloseShare = figures.Rounded(float64(s.Close) / float64(s.ChoseHost+s.ChoseDevice))
}

type summary struct {
	Record     string `json:"record"`
	Cells      int    `json:"cells"`
	HostWins   int    `json:"host_wins"`
	DeviceWins int    `json:"device_wins"`
	Auto       score  `json:"auto"`
	Threshold  score  `json:"threshold"`
}

func summarise(cells []modelRow) summary {
	s := summary{Record: summaryRecord, Cells: len(cells)}
	for _, r := range cells {
		if r.Device.Micros < r.Host.Micros {
			s.DeviceWins++
		} else {
			s.HostWins++
		}
		s.Auto.add(r, r.Auto.Micros, r.Regret, r.Auto.Operator == settings.Device)
		s.Threshold.add(r, r.Threshold, r.ThresholdRegret, r.Bytes >= threshold)
	}
	return s
}

func (s summary) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "\n%d cells, each with the same bits under host, device and auto.\n", s.Cells)
	fmt.Fprintf(&b, "The host operator wins %d, and the device operator %d.\n", s.HostWins, s.DeviceWins)
	describe := func(name string, c score) {
		fmt.Fprintf(&b, "\n%s: chose the host in %d cells and the device in %d\n", name, c.ChoseHost, c.ChoseDevice)
		fmt.Fprintf(&b, "  within %.0f%% or %d µs of the better forced setting: %d cells, %.1f%%\n",
			100*(closeRatio-1), closeMicros, c.Close, 100*c.CloseShare)
		fmt.Fprintf(&b, "  worst regret: %v\n  worst of the cells marked !: %v\n", c.Worst, c.WorstMiss)
	}
	describe("auto", s.Auto)
	describe("fixed threshold of "+figures.Size(threshold), s.Threshold)
	return b.String()
}
