package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/launch"
	"github.com/gompirun/gompi/internal/settings"
)

type options struct {
	job      launch.Job // all but the ranks, programs and hosts
	sections []*section
	env      []string // for all programs
	rsh      []string
	perHost  int // or 0
	mapping  mapping

	mpiRSH, mpiRSHArgs string   // the remote shell and its arguments, from the options of an MPI launcher
	noScheduler        bool     // those options ask for that shell even in an allocation
	ignored            []string // the options without effect, as they were given

	dryRun, help, version, info bool
}

// A section is one program, with the options that may differ between programs.
type section struct {
	launch.Program
	hostList, hostfile string
}

// An option is a command-line flag. names lists its spellings, and values is how many arguments it
// takes.
type option struct {
	names  string
	values int
	set    func(values []string) error
}

func switchOption(names string, on *bool) option {
	return option{names, 0, func([]string) error { *on = true; return nil }}
}

func valueOption(names string, set func(string) error) option {
	return option{names, 1, func(v []string) error { return set(v[0]) }}
}

func textOption(names string, to *string) option {
	return valueOption(names, func(text string) error {
		*to = text
		if text == "" {
			return errors.New("the value is empty")
		}
		return nil
	})
}

func countOption(names string, to *int) option {
	return valueOption(names, func(text string) (err error) { *to, err = parseCount(text); return err })
}

// pairOption takes a variable as NAME VALUE, or as NAME=VALUE.
func pairOption(names string, env *[]string) option {
	return option{names, 2, func(v []string) error { return addVariable(env, strings.Join(v, "=")) }}
}

func (o *options) table(s *section) []option {
	return []option{
		countOption("n np", &s.Ranks),
		valueOption("H host hosts", s.addHosts),
		valueOption("f hostfile machinefile", s.setHostfile),
		textOption("wdir wd", &s.Dir),
		pairOption("env", &s.Env),

		countOption("N ppn npernode", &o.perHost),
		valueOption("map-by", o.setMapping),
		valueOption("bind-to", o.setBinding),
		valueOption("x", func(v string) error { return addVariable(&o.env, v) }),
		pairOption("genv", &o.env),
		valueOption("rsh", func(v string) (err error) { o.rsh, err = splitCommand(v); return err }),
		textOption("output-filename", &o.job.OutputDir),
		valueOption("timeout", func(v string) (err error) { o.job.Timeout, err = settings.ParseDuration(v); return err }),
		valueOption("grace", func(v string) (err error) { o.job.Grace, err = settings.ParseDuration(v); return err }),
		valueOption("metrics-addr", func(v string) (err error) { o.job.MetricsAddr, err = parseMetricsAddr(v); return err }),
		textOption("trace", &o.job.TraceFile),
		switchOption("summary", &o.job.Summary),
		switchOption("tag-output prepend-rank l", &o.job.TagOutput),
		switchOption("stage", &o.job.Stage),
		switchOption("mps", &o.job.MPS),
		switchOption("keep-going", &o.job.KeepGoing),
		switchOption("oversubscribe allow-run-as-root", new(bool)),
		switchOption("dry-run", &o.dryRun),
		switchOption("info", &o.info),
		switchOption("version", &o.version),
		switchOption("h help", &o.help),
	}
}

// parseOptions reads sections with ":" between them. After "--" a section runs to the end.
func parseOptions(args []string) (*options, error) {
	o := new(options)
	for {
		s := new(section)
		o.sections = append(o.sections, s)
		for len(args) > 0 && len(args[0]) > 1 && args[0][0] == '-' && args[0] != "--" {
			var err error
			if args, err = o.parseOption(slices.Concat(o.table(s), o.mpiTable(s)), args); err != nil {
				return nil, err
			}
		}
		end := slices.Index(args, ":")
		if len(args) > 0 && args[0] == "--" {
			args, end = args[1:], -1
		}
		if end < 0 {
			s.Argv = args
			return o, nil
		}
		s.Argv, args = args[:end], args[end+1:]
	}
}

// parseOption reads the option at the start of args, and returns what follows it. All
// options take one dash or two, and their first value after a space or "=".
func (o *options) parseOption(table []option, args []string) (rest []string, err error) {
	given, value, attached := strings.Cut(args[0], "=")
	name := strings.TrimPrefix(given[1:], "-")
	i := slices.IndexFunc(table, func(o option) bool { return slices.Contains(strings.Fields(o.names), name) })
	if i < 0 {
		return nil, fmt.Errorf("unknown option %q", given)
	}
	n, rest := table[i].values, args[1:]
	if attached {
		rest = append([]string{value}, rest...)
	}
	if n == 2 && len(rest) > 0 && strings.Contains(rest[0], "=") {
		n = 1
	}
	switch {
	case attached && n == 0:
		return nil, fmt.Errorf("%s takes no argument", given)
	case len(rest) < n:
		return nil, fmt.Errorf("%s needs %s", given, [...]string{1: "an argument", 2: "a name and a value"}[n])
	}
	err = table[i].set(rest[:n])
	switch ignored, ok := errors.AsType[ignoredError](err); {
	case ok:
		words := slices.Concat([]string{given}, rest[:n])
		words[n] = cmp.Or(ignored.part, words[n])
		text := showWords(words...)
		if ignored.hint != "" {
			text += " (" + ignored.hint + ")"
		}
		o.ignored = append(o.ignored, text)
	case err != nil && n == 0:
		return nil, fmt.Errorf("%s: %w", given, err)
	case err != nil:
		return nil, fmt.Errorf("%s %q: %w", given, rest[0], err)
	}
	return rest[n:], nil
}

func parseCount(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > bootstrap.MaxSize {
		return 0, fmt.Errorf("want a number of ranks from 1 to %d", bootstrap.MaxSize)
	}
	return n, nil
}

var errUnset = ignoredError{hint: "not set"}

// addVariable adds NAME=VALUE to env. A bare NAME takes its value from gompirun's own environment.
func addVariable(env *[]string, text string) error {
	name, _, hasValue := strings.Cut(text, "=")
	if name == "" {
		return errors.New("the variable has no name")
	}
	if !hasValue {
		value, set := os.LookupEnv(name)
		if !set {
			return errUnset
		}
		text += "=" + value
	}
	*env = append(*env, text)
	return nil
}

func (s *section) addHosts(list string) error {
	if list == "" {
		return errors.New("the list is empty")
	}
	if s.hostList != "" {
		s.hostList += ","
	}
	s.hostList += list
	return nil
}

func (s *section) setHostfile(path string) error {
	if path == "" || s.hostfile != "" {
		return errors.New("want one hostfile")
	}
	s.hostfile = path
	return nil
}

func (o *options) setMapping(text string) (err error) {
	text = strings.TrimSuffix(strings.ToLower(text), ":oversubscribe")
	switch parts := strings.Split(text, ":"); {
	case text == "slot":
		o.mapping = bySlot
	case text == "node":
		o.mapping = byNode
	case text == "seq":
		o.mapping = inSequence
	case len(parts) == 3 && parts[0] == "ppr" && parts[2] == "node":
		o.perHost, err = parseCount(parts[1])
	default:
		err = errors.New("want slot, node, seq or ppr:N:node")
	}
	return err
}

func (o *options) setBinding(text string) error {
	if text != "core" && text != "none" {
		return errors.New("want core or none")
	}
	o.job.BindCores = text == "core"
	return nil
}
