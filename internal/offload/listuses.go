package offload

import "slices"

// A list that is tracked records its own uses, holds and plans, so that those cost no more than for one buffer. A part
// takes them over when it is freed, and so do all parts when the tracking ends.
//
// Invariant: the lock of a part's allocation is taken before that of a list.

// Track has the list count as freed once a part is. The caller calls Untrack.
func (l *List) Track() {
	for i := 0; len(l.parts) > 1 && i < len(l.parts); i++ {
		a := l.parts[i].owner
		if a == nil {
			continue
		}
		a.mu.Lock()
		if a.lists == nil {
			a.lists = map[*List]bool{}
		}
		a.lists[l] = true
		if a.freed.Load() {
			l.owner.freed.Store(true)
		}
		a.mu.Unlock()
	}
}

// Untrack ends the use of a list. Work that has been queued on it goes on.
func (l *List) Untrack() {
	for _, v := range l.parts {
		if a := v.owner; a != nil {
			a.mu.Lock()
			if a.lists[l] {
				delete(a.lists, l)
				if !a.freed.Load() { // or else it has done so already
					a.takeOver(l)
				}
			}
			a.mu.Unlock()
		}
	}
}

// takeOver makes further uses of a list fail, and gives its part a those that it has. The caller holds a's lock.
func (a *allocation) takeOver(l *List) {
	own := &l.owner
	own.mu.Lock()
	defer own.mu.Unlock()
	own.freed.Store(true)
	a.uses = slices.DeleteFunc(append(a.uses, own.uses...), use.complete)
	if own.holds.Load() > 0 {
		a.holds.Add(1)
		l.lent = append(l.lent, a)
	}
}

// dropParts drops the holds that parts have taken over from a list, which has none left.
func (l *List) dropParts() {
	l.owner.mu.Lock()
	var lent []*allocation
	if l.owner.holds.Load() == 0 { // or else an attempt to hold it is about to fail, and calls this again
		lent, l.lent = l.lent, nil
	}
	l.owner.mu.Unlock()
	for _, a := range lent {
		a.drop()
	}
}

// withLists calls f for a, and for the allocations of the lists that it is a part of, each under its lock.
func (a *allocation) withLists(f func(*allocation)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	f(a)
	for l := range a.lists {
		l.owner.mu.Lock()
		f(&l.owner)
		l.owner.mu.Unlock()
	}
}

// pendingUses returns the work that is queued on a so far, also as a part of lists.
func (a *allocation) pendingUses() (uses []use) {
	a.withLists(func(a *allocation) { uses = append(uses, a.uses...) })
	return uses
}

// isHeld reports whether a request owns some of a, also as a part of a list.
func (a *allocation) isHeld() (held bool) {
	a.withLists(func(a *allocation) { held = held || a.holds.Load() > 0 })
	return held
}
