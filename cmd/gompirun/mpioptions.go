package main

import (
	"cmp"
	"errors"
	"strings"
)

// mpiTable lists the options of Open MPI's, MPICH's and Intel MPI's launchers that job scripts carry,
// other than those that gompirun has under the same name. Each is translated, or ignored with a
// warning, or refused because ranks would not be where the script wants them.
func (o *options) mpiTable(s *section) []option {
	fixed := func(names string, set func(string) error, value string) option {
		return option{names, 0, func([]string) error { return set(value) }}
	}
	return []option{
		fixed("bynode", o.setMapping, "node"),
		fixed("byslot", o.setMapping, "slot"),
		fixed("pernode", o.setMapping, "ppr:1:node"),
		fixed("bind-to-core", o.setBinding, "core"),
		fixed("bind-to-none", o.setBinding, "none"),
		countOption("c", &s.Ranks),
		countOption("perhost", &o.perHost),
		valueOption("default-hostfile", s.setHostfile),
		switchOption("preload-binary", &o.job.Stage),
		valueOption("genvlist", func(v string) error { return addVariables(&o.env, v, ",") }),
		valueOption("envlist", func(v string) error { return addVariables(&s.Env, v, ",") }),
		textOption("launcher-exec bootstrap-exec", &o.mpiRSH),
		valueOption("launcher bootstrap", o.setLauncher),
		{"mca gmca omca gomca prtemca pmixmca gpmixmca", 2, func(v []string) error { return o.setParameter(s, v) }},

		{"q quiet v verbose display-map display-allocation report-bindings print-rank-map print-all-exitcodes " +
			"timestamp-output merge-stderr-to-stdout report-state-on-timeout get-stack-traces leave-session-attached " +
			"noprefix enable-x disable-x disable-hostname-propagation use-hwthread-cpus", 0, ignore("")},
		{"prefix display tune am rmk demux topolib", 1, ignore("")},
		{"genvall envall", 0, ignore("pass variables with -x")},
		{"iface", 1, ignore(interfacesHint)},
		{"disable-auto-cleanup enable-recovery", 0, ignore("see --keep-going")},

		{"nolocal skip-launch-node nooversubscribe bycore bysocket bind-to-socket", 0, refusePlacement},
		{"rank-by rankfile rf ppr npersocket cpus-per-proc cpus-per-rank cpu-set cpu-list membind order-nodes gpus-per-proc", 1, refusePlacement},
	}
}

const interfacesHint = "set GOMPI_INTERFACES"

// An ignoredError says that an option has no effect, and that the job can start without it.
type ignoredError struct {
	hint string
	part string // what is ignored of the option's last argument, unless all of it is
}

func (e ignoredError) Error() string { return e.hint }

func ignore(hint string) func([]string) error {
	return func([]string) error { return ignoredError{hint: hint} }
}

func refusePlacement([]string) error {
	return errors.New("gompirun cannot place ranks this way: use -H, -N, --map-by or --bind-to")
}

// setParameter takes the name and value of one of Open MPI's MCA parameters.
func (o *options) setParameter(s *section, words []string) error {
	name, value, _ := strings.Cut(strings.Join(words, "="), "=")
	framework, _, _ := strings.Cut(name, "_")
	switch {
	case name == "plm" && (value == "rsh" || value == "ssh"):
		o.noScheduler = true
	case name == "plm_rsh_agent", name == "plm_ssh_agent", name == "orte_rsh_agent":
		o.mpiRSH = value
	case name == "plm_rsh_args", name == "plm_ssh_args":
		o.mpiRSHArgs = value
	case name == "orte_default_hostfile", name == "prte_default_hostfile":
		if value != "none" {
			return s.setHostfile(value)
		}
	case name == "rmaps_base_mapping_policy", name == "rmaps_default_mapping_policy":
		return o.setMapping(value)
	case name == "hwloc_base_binding_policy", name == "hwloc_default_binding_policy":
		return o.setBinding(value)
	case name == "mca_base_env_list":
		return addVariables(&o.env, value, ";")
	case strings.HasSuffix(name, "_verbose"), name == "rmaps_base_oversubscribe", name == "hwloc_base_report_bindings":
		return ignoredError{}
	case framework == "rmaps", framework == "hwloc", strings.HasSuffix(name, "_rankfile"), strings.HasSuffix(name, "_default_slots"):
		return refusePlacement(nil)
	case strings.HasPrefix(name, "btl_tcp_if_"):
		return ignoredError{hint: interfacesHint}
	default:
		return ignoredError{}
	}
	return nil
}

// setLauncher takes Hydra's name for the way to reach hosts.
func (o *options) setLauncher(name string) error {
	switch name {
	case "ssh", "rsh":
		o.mpiRSH, o.noScheduler = cmp.Or(o.mpiRSH, name), true
		return nil
	case "slurm", "pbs", "pbsdsh", "lsf", "sge":
		return ignoredError{hint: "gompirun finds the scheduler itself"}
	}
	return errors.New("want ssh, rsh, slurm, pbs, lsf or sge")
}

// addVariables is addVariable for a list. Those that are not set do not keep it from adding the rest.
// Its error names only those, since the values of the others may be secrets.
func addVariables(env *[]string, list, separator string) error {
	var unset []string
	for text := range strings.SplitSeq(list, separator) {
		if text == "" {
			continue
		}
		err := addVariable(env, text)
		if errors.Is(err, errUnset) {
			unset = append(unset, text)
		} else if err != nil {
			return err
		}
	}
	if len(unset) > 0 {
		return ignoredError{hint: errUnset.hint, part: strings.Join(unset, separator)}
	}
	return nil
}
