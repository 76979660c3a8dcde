package compare

import (
	"maps"
	"math"
	"slices"

	"github.com/gompirun/gompi/bench/internal/figures"
)

// A head has the fields that every JSON line has.
type head struct {
	Case      string `json:"case"`
	Operation string `json:"operation,omitempty"` // but for the summary of a case
	Path      string `json:"path"`
	Ranks     int    `json:"ranks"`
	Rounds    int    `json:"rounds"`
	Runs      int    `json:"runs,omitempty"` // if several were combined
}

// A row is the result of one cell.
type row struct {
	head
	Bytes       int                `json:"bytes"`
	Form        string             `json:"form,omitempty"`
	Micros      float64            `json:"us"`
	Peer        string             `json:"peer"`
	PeerMicros  float64            `json:"peer_us"`
	Ratio       float64            `json:"ratio"`
	Ratios      []float64          `json:"ratios"` // of each round, or of each run
	PeersMicros map[string]float64 `json:"peers_us"`
	Beside      *beside            `json:"beside,omitempty"`
}

// beside is gompi's result in a form that does not count in the means.
type beside struct {
	Form   string  `json:"form"`
	Micros float64 `json:"us"`
	Ratio  float64 `json:"ratio"`
}

// A failure says why a library lacks some cells of an operation, or why the case leaves the operation out.
type failure struct {
	head
	Failed  string `json:"failed,omitempty"`
	LeftOut bool   `json:"left_out,omitempty"`
	Reason  string `json:"reason"`
}

func (f failure) String() string {
	if f.LeftOut {
		return "left out: " + f.Reason
	}
	return f.Failed + " failed: " + f.Reason
}

// results are those of one case.
type results struct {
	head
	rows     []row
	failures []failure
}

func (p *plan) head(operation string) head {
	return head{Case: p.text, Operation: operation, Path: p.path, Ranks: p.ranks, Rounds: p.Rounds}
}

// results also reports whether gompi never failed and every cell has a ratio.
func (m *measurement) results() (_ results, complete bool) {
	r := results{head: m.head(""), failures: slices.Concat(m.failures, m.leftOut)}
	complete = true
	for _, c := range slices.Concat(m.turns...) {
		ours, theirs := m.times[entry{c.counted(), c}], map[string][]float64{}
		for _, peer := range m.contenders {
			if times := m.times[entry{peer.name, c}]; !peer.ours && times != nil {
				theirs[peer.name] = times
			}
		}
		compared := ours != nil && len(theirs) > 0
		complete = complete && compared && !m.lost[entry{c.counted(), c}] && !m.lost[entry{c.beside, c}]
		if !compared {
			continue
		}
		next := row{head: m.head(c.operation), Bytes: c.bytes, Form: c.form, Ratios: ratiosByRound(ours, theirs)}
		next.setMedians(ours, theirs)
		next.Ratio = figures.Rounded(next.PeerMicros / next.Micros)
		if times := m.times[entry{c.beside, c}]; times != nil {
			next.Beside = &beside{c.beside, median(times), figures.Rounded(next.PeerMicros / median(times))}
		}
		r.rows = append(r.rows, next)
	}
	return r, complete
}

// setMedians sets the times of gompi and of the peers, and chooses the best peer.
func (r *row) setMedians(ours []float64, theirs map[string][]float64) {
	r.Micros, r.PeerMicros, r.PeersMicros = median(ours), math.Inf(1), map[string]float64{}
	for _, name := range slices.Sorted(maps.Keys(theirs)) {
		us := median(theirs[name])
		r.PeersMicros[name] = us
		if us < r.PeerMicros {
			r.Peer, r.PeerMicros = name, us
		}
	}
}

// ratiosByRound returns the time of each round's fastest peer over gompi's. A library that has failed lacks the last rounds.
func ratiosByRound(ours []float64, theirs map[string][]float64) (ratios []float64) {
	for round, us := range ours {
		var times []float64
		for _, peer := range theirs {
			if round < len(peer) {
				times = append(times, peer[round])
			}
		}
		if times != nil {
			ratios = append(ratios, figures.Rounded(slices.Min(times)/us))
		}
	}
	return ratios
}

func median(values []float64) float64 { return figures.Rounded(figures.Median(values)) }
