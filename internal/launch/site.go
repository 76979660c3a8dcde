package launch

import (
	"context"
	"os"
)

// A site is what the supervisor keeps of a host.
type site struct {
	Host
	orders chan order
	phase  phase
}

// pendingOrders is far more than a job gives, unless it is stopped and resumed again and
// again while a host takes no orders. That host is about to be lost.
const pendingOrders = 256

// openSites starts a crew for each host, in the background.
func (s *supervisor) openSites() error {
	for _, h := range s.job.Hosts {
		s.sites = append(s.sites, &site{Host: h, orders: make(chan order, pendingOrders)})
	}
	var ctx context.Context
	ctx, s.hangUp = context.WithCancel(context.Background())
	if !s.job.needsAgents() {
		return s.openOwnSite(s.sites[0])
	}
	k, err := newKit(s.job)
	if err != nil {
		return err
	}
	for _, at := range s.sites {
		r := &remote{
			Host: at.Host, kit: k, assignment: s.assign(at), orders: at.orders, tell: s.teller(at),
			hubAddr: s.hub.Identity(0).Addr, output: s.output,
		}
		r.assignment.Dir, r.assignment.Originals, r.assignment.Forwarded = k.dir, k.originals, at.forwarded()
		s.clients.Go(func() { r.run(ctx) })
	}
	return nil
}

func (s *supervisor) openOwnSite(at *site) error {
	var commands []command
	for _, p := range s.job.Programs {
		commands = append(commands, resolveHere(p))
	}
	spawner, err := newSpawner(s.assign(at), commands, os.Stdin, s.output.open)
	if err != nil {
		return err
	}
	tell := s.teller(at)
	go func() {
		runCrew(spawner, at.orders, tell)
		tell(report{Kind: reportPhase, Phase: delivered})
	}()
	return nil
}

// closeSites returns when no client is left.
func (s *supervisor) closeSites() {
	s.hangUp()
	go func() {
		for range s.reports { //nolint:revive // nobody else listens any more
		}
	}()
	s.clients.Wait()
}

func (s *supervisor) assign(at *site) *assignment {
	a := &assignment{Programs: s.job.Programs, BindCores: s.job.BindCores}
	for _, rank := range at.Ranks {
		a.Seats = append(a.Seats, seat{rank, s.job.ProgramOf(rank), s.hub.Identity(rank).Environ()})
	}
	return a
}

func (s *supervisor) teller(at *site) func(report) {
	return func(r report) {
		r.from = at
		s.reports <- r
	}
}

// command gives every host an order, without waiting.
func (s *supervisor) command(o order) {
	for _, at := range s.sites {
		select {
		case at.orders <- o:
		default:
		}
	}
}

func (s *supervisor) enter(at *site, p phase) {
	for at.phase < p {
		at.phase++
		s.reached[at.phase]++
	}
}

// all reports whether every host has got as far as p.
func (s *supervisor) all(p phase) bool { return s.reached[p] == len(s.sites) }
