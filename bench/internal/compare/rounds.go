package compare

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gompirun/gompi/bench/internal/figures"
)

// batchesOfACell bounds how many times the batch time a cell takes, with its warm-up, if its calls are short.
const batchesOfACell = 20

// An entry is one contender in one cell.
type entry struct {
	contender string
	cell
}

// A measurement runs the rounds of one case.
type measurement struct {
	plan
	contenders []contender
	out        Output

	times    map[entry][]float64 // microseconds, by round
	lost     map[entry]bool      // these have failed, and are not run again
	failures []failure
}

func newMeasurement(p plan, contenders []contender, out Output) *measurement {
	return &measurement{plan: p, contenders: contenders, out: out, times: map[entry][]float64{}, lost: map[entry]bool{}}
}

// run returns an error only if ctx is done.
func (m *measurement) run(ctx context.Context) error {
	rounds := m.Rounds
	if m.warmUp {
		rounds++
	}
	total := rounds * len(m.turns)
	for step := range total {
		m.out.Progress(step, total)
		round, turn := step/len(m.turns), step%len(m.turns)
		if m.warmUp && step == len(m.turns) {
			clear(m.times)
		}
		// Each round starts with another contender, so that none is always the first or the last.
		for i := range m.contenders {
			m.takeTurn(ctx, m.contenders[(round+i)%len(m.contenders)], m.turns[turn])
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
		}
	}
	m.out.Progress(total, total)
	return nil
}

// takeTurn times those cells of a turn that the contender has not lost, and gompi has not either.
func (m *measurement) takeTurn(ctx context.Context, c contender, turn []cell) {
	cells := slices.DeleteFunc(slices.Clone(turn), func(x cell) bool {
		return !c.takes(x) || m.lost[entry{c.name, x}] || m.lost[entry{x.counted(), x}]
	})
	launches := [][]cell{cells}
	if c.ours && m.oursEach {
		launches = byOperation(cells)
	}
	for _, cells := range launches {
		for len(cells) > 0 && ctx.Err() == nil {
			cells = m.launch(ctx, c, cells)
		}
	}
}

// launch times some cells in one launch, and returns those that need another. If the program fails in a cell, the
// contender loses the sizes of that operation that it has not timed. If it does not even start, it loses all the cells.
func (m *measurement) launch(ctx context.Context, c contender, cells []cell) (again []cell) {
	times, started, err := timeCells(ctx, c.command(cells), m.Timeout+batchesOfACell*m.Batch, cells)
	var missing []cell
	for _, x := range cells {
		if us, ok := times[x]; ok {
			m.times[entry{c.name, x}] = append(m.times[entry{c.name, x}], us)
		} else {
			missing = append(missing, x)
		}
	}
	switch {
	case ctx.Err() != nil || missing == nil && err == nil:
		return nil
	case missing == nil: // it failed at its end
		m.lose(c, cells[len(cells)-1:], err)
		return nil
	case !started || err == nil:
		m.lose(c, missing, cmp.Or(err, errors.New("it printed no time")))
		return nil
	case missing[0].operation != cells[0].operation && !errors.Is(err, errTimeout):
		// An earlier operation may have done the damage, so a crash counts only in a new process.
		return missing
	}
	failed := byOperation(missing)[0]
	m.lose(c, failed, err)
	return missing[len(failed):]
}

func (m *measurement) lose(c contender, cells []cell, err error) {
	reason, details, _ := strings.Cut(err.Error(), "\n")
	for _, group := range byOperation(cells) {
		f := failure{head: m.head(group[0].operation), Failed: c.library(), Reason: reason}
		if group[0].bytes > 0 {
			f.Reason += " at " + figures.Size(group[0].bytes)
		}
		m.failures = append(m.failures, f)
		fmt.Fprintf(m.out.Warnings, "gompibench: %s, %s: %s\n", m.text, f.Operation, f)
	}
	if details != "" {
		fmt.Fprintln(m.out.Warnings, details)
	}
	for _, x := range cells {
		m.lost[entry{c.name, x}] = true
	}
}

// A sample is a JSON line of gompibench or of a peer's program.
type sample struct {
	Collective, Type, Op string
	Bytes                int
	Micros               float64 `json:"us"`
}

// isOf reports whether the sample is of a cell. A program that has only one operation need not name it.
func (s sample) isOf(c cell) bool {
	operation := s.Collective
	if operation == "" && s.Op != "" {
		operation = s.Type + " " + s.Op
	}
	return s.Bytes == c.printed && (operation == "" || operation == c.operation)
}

// timeCells runs a command, and returns the microseconds that it printed for each cell. A program has started once it
// has printed a time, or the word "ready".
func timeCells(ctx context.Context, c command, limit time.Duration, cells []cell) (times map[cell]float64, started bool, _ error) {
	times = map[cell]float64{}
	began := time.Now()
	err := c.run(ctx, limit, func(line string) bool {
		progressed := !started && strings.HasSuffix(line, "ready\n")
		// A library's own messages can share a line with a result.
		var s sample
		at := strings.Index(line, `{"`)
		if at >= 0 && json.NewDecoder(strings.NewReader(line[at:])).Decode(&s) == nil && s.Micros > 0 {
			for _, x := range cells {
				if s.isOf(x) && times[x] == 0 {
					times[x], progressed = s.Micros, true
				}
			}
		}
		started = started || progressed
		return progressed
	})
	if c.byWall && err == nil {
		times[cells[0]] = float64(time.Since(began).Microseconds())
	}
	return times, started, err
}
