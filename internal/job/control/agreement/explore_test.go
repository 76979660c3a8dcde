package agreement

import (
	"errors"
	"fmt"
	"slices"
)

// explore visits every state of the model, breadth first, and returns how many there are. Its error names
// the property that is broken, and has a shortest sequence of steps that shows it.
func (m *model) explore() (int, error) {
	type origin struct {
		from int32
		step step
	}
	type edge struct{ from, next int32 } // next continues the list of the edges that lead to one state
	states, origins, seen := []state{{}}, []origin{{}}, map[state]int32{{}: 0}
	edges, lastEdge := []edge{{}}, []int32{0}
	explain := func(at int32, err error) error {
		var steps []step
		for ; at != 0; at = origins[at].from {
			steps = append(steps, origins[at].step)
		}
		slices.Reverse(steps)
		return fmt.Errorf("%w, after %q", err, steps)
	}

	var canFinish []int32
	for at := int32(0); int(at) < len(states); at++ {
		s := states[at]
		if err := m.check(s); err != nil {
			return len(states), explain(at, err)
		}
		if m.finished(s) {
			canFinish = append(canFinish, at)
		}
		m.successors(s, func(st step, next state) {
			next = m.withoutSpentRequests(next)
			if next == s {
				return
			}
			to, ok := seen[next]
			if !ok {
				to = int32(len(states))
				seen[next] = to
				states, origins, lastEdge = append(states, next), append(origins, origin{at, st}), append(lastEdge, 0)
			}
			if st.verb < retries {
				edges = append(edges, edge{at, lastEdge[to]})
				lastEdge[to] = int32(len(edges) - 1)
			}
		})
	}

	// From every state, all calls must be able to finish without a fault, a retry or a late proposal.
	reached := make([]bool, len(states))
	for _, at := range canFinish {
		reached[at] = true
	}
	for i := 0; i < len(canFinish); i++ {
		for e := lastEdge[canFinish[i]]; e != 0; e = edges[e].next {
			if from := edges[e].from; !reached[from] {
				reached[from], canFinish = true, append(canFinish, from)
			}
		}
	}
	if stuck := slices.Index(reached, false); stuck >= 0 {
		return len(states), explain(int32(stuck), errors.New("termination: a call can never finish"))
	}
	return len(states), nil
}
