package launch

import (
	"context"
	"os"
)

// A hostState is what the supervisor keeps of a host.
type hostState struct {
	Host
	commands chan command
	phase    phase
}

// maxPendingCommands is far more than a job gives, unless it is stopped and resumed again and
// again while a host takes no orders. That host is about to be lost.
const maxPendingCommands = 256

// startHosts starts a crew for each host, in the background.
func (s *supervisor) startHosts() error {
	for _, h := range s.job.Hosts {
		s.hosts = append(s.hosts, &hostState{Host: h, commands: make(chan command, maxPendingCommands)})
	}
	var ctx context.Context
	ctx, s.disconnect = context.WithCancel(context.Background())
	if !s.job.needsAgents() {
		return s.startLocalHost(s.hosts[0])
	}
	k, err := newAgentConfig(s.job)
	if err != nil {
		return err
	}
	for _, host := range s.hosts {
		r := &remoteHost{
			Host: host.Host, config: k, assignment: s.assign(host), commands: host.commands, sendReport: s.reporter(host),
			hubAddr: s.hub.Identity(0).Addr, output: s.output,
		}
		r.assignment.Dir, r.assignment.Originals, r.assignment.Forwarded = k.dir, k.programs, host.forwarded()
		s.shells.Go(func() { r.run(ctx) })
	}
	return nil
}

func (s *supervisor) startLocalHost(host *hostState) error {
	var resolved []resolvedProgram
	for _, p := range s.job.Programs {
		resolved = append(resolved, resolveHere(p))
	}
	spawner, err := newSpawner(s.assign(host), resolved, os.Stdin, s.output.open)
	if err != nil {
		return err
	}
	sendReport := s.reporter(host)
	go func() {
		runRanks(spawner, host.commands, sendReport)
		sendReport(report{Kind: reportPhase, Phase: phaseOutputDone})
	}()
	return nil
}

// closeHosts returns when no client is left.
func (s *supervisor) closeHosts() {
	s.disconnect()
	go func() {
		for range s.reports { //nolint:revive // nobody else listens any more
		}
	}()
	s.shells.Wait()
}

func (s *supervisor) assign(host *hostState) *assignment {
	a := &assignment{Programs: s.job.Programs, BindCores: s.job.BindCores}
	for _, rank := range host.Ranks {
		a.Seats = append(a.Seats, rankSpec{rank, s.job.ProgramOf(rank), s.hub.Identity(rank).Environ()})
	}
	return a
}

func (s *supervisor) reporter(host *hostState) func(report) {
	return func(r report) {
		r.from = host
		s.reports <- r
	}
}

// broadcast gives every host an order, without waiting.
func (s *supervisor) broadcast(o command) {
	for _, host := range s.hosts {
		select {
		case host.commands <- o:
		default:
		}
	}
}

func (s *supervisor) enter(host *hostState, p phase) {
	for host.phase < p {
		host.phase++
		s.reached[host.phase]++
	}
}

// allReached reports whether every host has got as far as p.
func (s *supervisor) allReached(p phase) bool { return s.reached[p] == len(s.hosts) }
