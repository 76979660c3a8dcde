package offload

import "slices"

// A BoundPlan has agreed with other ranks on its operands. It is closed when one is freed, or its device closes, so
// that those ranks neither wait for its runs nor keep the memory mapped.
type BoundPlan interface {
	// Close does not wait for the plan's runs. It may be called again, from any goroutine.
	Close()
}

// Attach has p closed with the memory of any of its operands, until Detach.
func Attach(p BoundPlan, operands ...View) {
	changePlans(operands, func(plans []BoundPlan) []BoundPlan { return append(plans, p) })
}

// Detach undoes Attach.
func Detach(p BoundPlan, operands ...View) {
	changePlans(operands, func(plans []BoundPlan) []BoundPlan {
		return slices.DeleteFunc(plans, func(other BoundPlan) bool { return other == p })
	})
}

func changePlans(operands []View, change func([]BoundPlan) []BoundPlan) {
	for _, v := range operands {
		if a := v.owner; a != nil && v.size > 0 {
			a.mu.Lock()
			a.plans = change(a.plans)
			a.mu.Unlock()
		}
	}
}

func (a *allocation) closePlans() {
	var plans []BoundPlan
	a.withLists(func(a *allocation) { plans = append(plans, a.plans...) })
	for _, p := range plans {
		p.Close()
	}
}
