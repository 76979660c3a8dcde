package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gompirun/gompi/cmd/gompirun/internal/hostfile"
	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/launch"
)

// A planner turns options into a job.
type planner struct {
	*options
	here       *localHost
	allocation []hostfile.Host // Slurm's, if we run in one
	hostOf     []hostfile.Host // by rank
}

// plan returns the job, with every rank placed. It starts nothing and looks up no name.
func (o *options) plan() (launch.Job, error) {
	p := &planner{options: o, here: newLocalHost()}
	job := o.job
	var err error
	if job.Programs, err = p.programs(); err != nil {
		return job, err
	}
	if p.allocation, err = slurmAllocation(); err != nil {
		return job, err
	}
	if err := p.placeAll(job.Programs); err != nil {
		return job, err
	}
	job.Ranks = len(p.hostOf)
	job.Hosts, err = p.hosts()
	return job, err
}

func (p *planner) programs() (programs []launch.Program, err error) {
	for i, s := range p.sections {
		switch {
		case len(s.Argv) == 0 && i == 0:
			return nil, errors.New("no program to run")
		case len(s.Argv) == 0:
			return nil, errors.New(`no program after ":"; to pass a colon as an argument, put -- before the program`)
		case s.Ranks == 0 && len(p.sections) > 1:
			return nil, fmt.Errorf(`give each program its -n, also %q; to pass a colon as an argument, put -- before the program`, s.Argv[0])
		}
		program := s.Program
		program.Env = slices.Concat(p.env, s.Env)
		program.Dir = cmp.Or(s.Dir, p.sections[0].Dir)
		if program.Dir != "" {
			if program.Dir, err = filepath.Abs(program.Dir); err != nil {
				return nil, err
			}
		}
		programs = append(programs, program)
	}
	return programs, nil
}

// placeAll fills in hostOf, and the number of ranks if there is one program and it has no -n. A
// section that names no hosts uses those of the first section, and is placed together with it.
func (p *planner) placeAll(programs []launch.Program) error {
	owner := make([]int, len(programs)) // whose hosts each section uses
	need := make([]int, len(programs))  // by owner
	total := 0
	for i, s := range p.sections {
		if s.hostList != "" || s.hostfile != "" {
			owner[i] = i
		}
		need[owner[i]] += s.Ranks
		total += s.Ranks
	}
	if total > bootstrap.MaxSize {
		return fmt.Errorf("a job has at most %d ranks, not %d", bootstrap.MaxSize, total)
	}
	places := make([][]hostfile.Host, len(programs)) // by owner
	for i, s := range p.sections {
		if owner[i] == i {
			var err error
			if places[i], err = p.placeOn(s, need[i]); err != nil {
				return err
			}
		}
		left := &places[owner[i]]
		programs[i].Ranks = cmp.Or(s.Ranks, len(*left))
		p.hostOf = append(p.hostOf, (*left)[:programs[i].Ranks]...)
		*left = (*left)[programs[i].Ranks:]
	}
	return nil
}

// placeOn places the given number of ranks on a section's hosts, and returns each rank's host. If
// ranks is 0, it fills every slot.
func (p *planner) placeOn(s *section, ranks int) ([]hostfile.Host, error) {
	hosts, err := p.listed(s)
	if err == nil && len(hosts) == 0 {
		hosts = []hostfile.Host{{Name: "localhost", Slots: 1}}
		if ranks == 0 && p.perHost == 0 {
			err = errors.New("give the number of ranks with -n, before the program")
		}
	}
	if err == nil {
		hosts, err = p.here.merge(hosts)
	}
	if err == nil && p.perHost > 0 {
		hosts, err = limitPerHost(hosts, p.perHost)
	}
	if err != nil {
		return nil, err
	}
	ranks = cmp.Or(ranks, countSlots(hosts))
	if ranks > bootstrap.MaxSize {
		return nil, fmt.Errorf("the hosts have %d slots, and a job at most %d ranks: give -n", ranks, bootstrap.MaxSize)
	}
	indexes, err := place(hosts, ranks, p.byNode)
	placed := make([]hostfile.Host, len(indexes))
	for rank, i := range indexes {
		placed[rank] = hosts[i]
	}
	return placed, err
}

// listed returns a section's hosts, or else the allocation's, or else none.
func (p *planner) listed(s *section) ([]hostfile.Host, error) {
	switch {
	case s.hostList != "" && s.hostfile != "":
		return nil, errors.New("give the hosts with --host or with --hostfile, not both")
	case s.hostList != "":
		hosts, err := hostfile.ParseList(s.hostList)
		if err != nil {
			return nil, fmt.Errorf("--host: %w", err)
		}
		return hosts, nil
	case s.hostfile != "":
		f, err := hostfile.Read(s.hostfile)
		if f.Warning != "" {
			fmt.Fprintln(os.Stderr, "gompirun:", f.Warning)
		}
		return f.Hosts, err
	}
	return p.allocation, nil
}

// hosts returns the hosts that have ranks, ordered by their lowest rank.
func (p *planner) hosts() ([]launch.Host, error) {
	var (
		hosts    []launch.Host
		mentions []hostfile.Host
		index    = make(map[string]int)
	)
	for rank, h := range p.hostOf {
		i, ok := index[strings.ToLower(h.Name)]
		if !ok {
			i, index[strings.ToLower(h.Name)] = len(hosts), len(hosts)
			hosts, mentions = append(hosts, launch.Host{Name: h.Name}), append(mentions, h)
		}
		if err := mentions[i].Merge(h); err != nil {
			return nil, err
		}
		hosts[i].Ranks = append(hosts[i].Ranks, rank)
	}
	allocated := make(map[string]bool)
	for _, h := range p.allocation {
		allocated[h.Name] = true
	}
	for i, h := range mentions {
		switch {
		case p.here.is(h):
		case p.rsh == nil && h.User == "" && h.Port == 0 && allocated[h.Name]:
			hosts[i].Command, hosts[i].Unset = srunCommand(h), srunUnset
		default:
			hosts[i].Command = p.rshCommand(h)
		}
	}
	return hosts, nil
}
