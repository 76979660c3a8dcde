package p2p

// The tests are in a package of their own, since p2ptest imports this one.
const (
	MaxPlain     = maxPlain
	FragmentSize = fragmentSize
)

// OpenLoans counts the loans that m holds memory for, or that a neighbour could still acquire.
func (m *Messenger) OpenLoans() (open int) {
	m.lent.mu.Lock()
	defer m.lent.mu.Unlock()
	for index := range m.lent.views {
		l, isOpen := &m.neighbours.Loans(m.rank)[index], m.lent.views[index].Size() > 0
		for number := m.lastNumber.Load(); number > 0 && !isOpen; number-- {
			isOpen = l.Acquire(number)
			l.Release(number)
		}
		if isOpen {
			open++
		}
	}
	return open
}

// ProgressRunning reports whether m has a progress goroutine.
func (m *Messenger) ProgressRunning() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.running
}
