package main

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gompirun/gompi/cmd/gompirun/internal/allocation"
	"github.com/gompirun/gompi/cmd/gompirun/internal/hostfile"
	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/launch"
)

// A planner turns options into a job.
type planner struct {
	*options
	here       *localHost
	allocation allocation.Allocation
	// allocationErr says why the allocation cannot be used. Programs that have hosts of their own
	// can start without it.
	allocationErr error
	hostOf        []hostfile.Host // by rank
	warnings      []string
}

// plan returns the job, with every rank placed, and warnings for the user. It starts no rank and
// looks up no name.
func (o *options) plan() (job launch.Job, warnings []string, err error) {
	p := &planner{options: o, here: newLocalHost()}
	if len(o.ignored) > 0 {
		p.warn("ignoring " + strings.Join(o.ignored, ", "))
	}
	job = o.job
	if job.Programs, err = p.programs(); err != nil {
		return job, nil, err
	}
	p.allocation, p.allocationErr = allocation.Find()
	p.here.alias, _ = p.allocation.Lookup(p.here.name)
	if err := p.placeAll(job.Programs); err != nil {
		return job, nil, err
	}
	job.Ranks = len(p.hostOf)
	job.Hosts, err = p.hosts()
	return job, p.warnings, err
}

func (p *planner) warn(texts ...string) {
	for _, text := range texts {
		if text != "" && !slices.Contains(p.warnings, text) {
			p.warnings = append(p.warnings, text)
		}
	}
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
	list, err := p.listed(s)
	if err == nil && len(list.Hosts) == 0 {
		list, err = hostfile.ParseList("localhost")
		if ranks == 0 && p.perHost == 0 {
			err = errors.New("give the number of ranks with -n, before the program")
		}
	}
	if err == nil {
		list, err = p.here.merge(list)
	}
	if err == nil && p.perHost > 0 {
		list, err = p.limit(list)
	}
	if err != nil {
		return nil, err
	}
	hosts := list.Hosts
	ranks = cmp.Or(ranks, countSlots(hosts))
	if ranks > bootstrap.MaxSize {
		return nil, fmt.Errorf("the hosts have %d slots, and a job at most %d ranks: give -n", ranks, bootstrap.MaxSize)
	}
	var indexes []int
	if p.mapping == inSequence {
		indexes, err = placeInSequence(hosts, list.Entries, ranks)
	} else {
		indexes, err = place(hosts, ranks, p.mapping)
	}
	placed := make([]hostfile.Host, len(indexes))
	for rank, i := range indexes {
		placed[rank] = hosts[i]
	}
	return placed, err
}

// limit applies -N to each host, or in sequence to each entry, as Hydra does.
func (p *planner) limit(list hostfile.List) (hostfile.List, error) {
	entries := list.Hosts
	if p.mapping == inSequence {
		entries = list.Entries
	}
	entries, err := limitPerHost(entries, p.perHost)
	if err != nil {
		return list, err
	}
	return hostfile.Merge(entries)
}

// listed returns a section's hosts, or else the allocation's, or else none.
func (p *planner) listed(s *section) (list hostfile.List, err error) {
	switch {
	case s.hostList != "" && s.hostfile != "":
		return list, errors.New("give the hosts with --host or with --hostfile, not both")
	case s.hostList != "":
		if list, err = hostfile.ParseList(s.hostList); err != nil {
			return list, fmt.Errorf("--host: %w", err)
		}
		return list, nil
	case s.hostfile != "":
		f, err := hostfile.Read(s.hostfile, 1)
		p.warn(f.Warning)
		return f.List, err
	case p.allocationErr != nil:
		return list, fmt.Errorf("%w; give the hosts with --host", p.allocationErr)
	}
	p.warn(p.allocation.Warnings...)
	return p.allocation.List, nil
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
	for i, h := range mentions {
		if err := p.reach(&hosts[i], h); err != nil {
			return nil, err
		}
	}
	return hosts, nil
}
