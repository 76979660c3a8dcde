package launch

import (
	"context"
	"os"
	"os/signal"
	"strconv"

	"golang.org/x/sys/unix"
)

// A hostState is the supervisor's state for one host.
type hostState struct {
	Host
	commands chan command
	phase    phase
}

// maxPendingCommands is far more commands than a job normally sends. The queue can fill only if the
// job is suspended and resumed many times while a host reads nothing, and that host is about to
// time out.
const maxPendingCommands = 256

// startHosts starts an agent for each host, in the background. If all ranks are on this host, it
// runs them without an agent.
func (s *supervisor) startHosts() error {
	for _, h := range s.job.Hosts {
		s.hosts = append(s.hosts, &hostState{Host: h, commands: make(chan command, maxPendingCommands)})
	}
	var ctx context.Context
	ctx, s.disconnect = context.WithCancel(context.Background())
	if !s.job.needsAgents() {
		return s.startLocalHost(s.hosts[0])
	}
	config, err := newAgentConfig(s.job)
	if err != nil {
		return err
	}
	dialBacks, err := listenForDialBacks(s.job, config.launcher.Path)
	if err != nil {
		return err
	}
	warnings := new(startWarnings)
	// The remote shells inherit this, and so survive a notice that is sent to every process of the job.
	signal.Ignore(notices...)
	for i, host := range s.hosts {
		r := &remoteHost{
			Host: host.Host, config: config, assignment: s.assign(host), commands: host.commands, sendReport: s.reporter(host),
			hubAddr: s.hub.Identity(0).Addr, output: s.output, dialBack: dialBacks[i], warnings: warnings,
		}
		r.assignment.Dir, r.assignment.Originals, r.assignment.Forwarded = config.dir, config.programs, host.forwarded()
		s.shells.Go(func() { r.run(ctx) })
	}
	return nil
}

func (s *supervisor) startLocalHost(host *hostState) error {
	var resolved []resolvedProgram
	for _, p := range s.job.Programs {
		resolved = append(resolved, resolveHere(p))
	}
	a := s.assign(host)
	spawner, err := newSpawner(a, resolved, os.Stdin, s.output.open)
	if err != nil {
		return err
	}
	sendReport := s.reporter(host)
	go func() {
		runRanks(spawner, a.MPSDir, host.commands, sendReport)
		sendReport(report{Kind: reportPhase, Phase: phaseOutputDone})
	}()
	return nil
}

// closeHosts disconnects from all agents, and waits for the remote shells to exit.
func (s *supervisor) closeHosts() {
	s.disconnect()
	go func() {
		for range s.reports { //nolint:revive // nobody else listens any more
		}
	}()
	s.shells.Wait()
}

func (s *supervisor) assign(host *hostState) *assignment {
	a := &assignment{Programs: s.job.Programs, BindCores: s.job.BindCores, MPS: s.job.MPS}
	if a.MPS && !host.isRemote() {
		// If the supervisor is killed, its parent kills both processes of this host's agent, and
		// must then remove the directory for them.
		a.MPSDir = s.mpsDir
	}
	for local, rank := range host.Ranks {
		spec := rankSpec{rank, s.job.ProgramOf(rank), s.hub.Identity(rank).Environ()}
		// This replaces the LOCAL_RANK of an outer launcher, but not one that the user gives the program.
		if lookup(s.job.Programs[spec.Program].Env, "LOCAL_RANK") == "" {
			spec.Identity = append(spec.Identity, "LOCAL_RANK="+strconv.Itoa(local))
		}
		a.Seats = append(a.Seats, spec)
	}
	return a
}

func (s *supervisor) reporter(host *hostState) func(report) {
	return func(r report) {
		r.from = host
		if r.Kind != reportNotice {
			s.reports <- r
		} else if sig := unix.SignalNum(r.Text); isNotice(sig) {
			s.deliverNotice(sig, host.Name)
		}
	}
}

// broadcast sends a command to every host, without waiting.
func (s *supervisor) broadcast(cmd command) {
	for _, host := range s.hosts {
		select {
		case host.commands <- cmd:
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
