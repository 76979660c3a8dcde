// Package allocation finds the hosts that a scheduler has granted to the job in which gompirun runs,
// and the command that reaches each of them.
//
// It reads the environment and the files that are named there. It looks up no host name, and the only
// program that it runs is Slurm's scontrol. Results belong to the caller, and all functions may run concurrently.
package allocation

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/gompirun/gompi/cmd/gompirun/internal/hostfile"
)

// Allocation is the set of hosts that a job has been granted. The zero value has none.
type Allocation struct {
	hostfile.List
	Variable string   // the one that the hosts come from
	Warnings []string // about the list of hosts

	// Shell returns the scheduler's way to run a program on a host of the list. It is nil if there
	// is none, and NoShell then says why if one was to be expected.
	Shell   func(host string) Shell
	NoShell string
	// ShellHere says that this host is to be reached through Shell too.
	ShellHere bool
	// RSH and RSHArgs are what an MPI launcher would use in place of ssh, and add to its arguments.
	RSH, RSHArgs string
	// Booting says that the hosts may not have a name or an ssh server yet.
	Booting bool

	byName, byShortName map[string][]string
}

// Shell is a scheduler's remote shell.
type Shell struct {
	Command        []string // to be followed by the program
	Unset          []string // variables to hide from the command
	SecretVariable string   // see launch.Host
	// MayRefuse says that sites can turn the command off, and have jobs use ssh.
	MayRefuse bool
	Warning   string
}

// A source is one kind of allocation.
type source struct {
	variables []string // the first of these that has a value describes it
	read      func(variable string) (Allocation, error)
}

// sources are in order of precedence. Schedulers come before default hostfiles, which job scripts
// and login scripts often derive from them.
var sources = []source{
	{[]string{slurmNodes, slurmFirstComponent}, readSlurm},
	{[]string{"PBS_NODEFILE"}, readPBS},
	{[]string{lsfCounts, lsfFile, "LSB_HOSTS"}, readLSF},
	{[]string{"PE_HOSTFILE"}, readGridEngine},
	{[]string{"OMPI_MCA_orte_default_hostfile"}, openMPI.read},
	{[]string{"PRTE_MCA_prte_default_hostfile"}, openMPI.read},
	{[]string{"I_MPI_HYDRA_HOST_FILE"}, intelMPI.read},
	{[]string{"HYDRA_HOST_FILE"}, mpich.read},
}

// variable returns the variable that describes the allocation, or "" if there is none of this kind.
func (s source) variable() string {
	switch name := firstSet(s.variables...); {
	case name == slurmNodes && os.Getenv("SLURM_JOB_ID") == "":
		return "" // srun would wait for a new allocation
	case strings.HasSuffix(name, "_default_hostfile") && os.Getenv(name) == "none":
		return "" // this is how Open MPI's users turn the file off
	default:
		return name
	}
}

// Find returns the allocation that gompirun runs in. It has no hosts outside of one, and in a task that
// another launcher has placed.
func Find() (Allocation, error) {
	var found Allocation
	placed, sure := placedBy()
	if sure {
		return found, nil
	}
	for _, s := range sources {
		variable := s.variable()
		if variable == "" {
			continue
		}
		if placed != "" {
			const format = "staying on this host, since %s says that gompirun is a task of another launcher: unset it to use the hosts in %s, or give -H localhost"
			return Allocation{Warnings: []string{fmt.Sprintf(format, placed, variable)}}, nil
		}
		a, err := s.read(variable)
		switch {
		case found.Variable == "" && err != nil:
			return found, fmt.Errorf("reading the allocation in %s: %w", variable, err)
		case found.Variable == "":
			found = a
			found.Variable = variable
			found.indexNames()
		case err != nil || !found.hasSameHosts(a):
			found.Warnings = append(found.Warnings, fmt.Sprintf("using the hosts in %s, and not those in %s", found.Variable, variable))
		}
	}
	return found, nil
}

func (a *Allocation) indexNames() {
	a.byName, a.byShortName = make(map[string][]string), make(map[string][]string)
	for _, h := range a.Hosts {
		name := strings.ToLower(h.Name)
		a.byName[name] = []string{h.Name}
		a.byShortName[shortName(name)] = append(a.byShortName[shortName(name)], h.Name)
	}
}

// Lookup returns the allocation's name for a host. One of the two names may have a domain that the
// other lacks, provided that only one host fits.
func (a *Allocation) Lookup(name string) (listed string, ok bool) {
	name = strings.ToLower(name)
	matches := a.byName[name]
	switch short := shortName(name); {
	case len(matches) > 0:
	case short == name:
		matches = a.byShortName[name]
	default:
		matches = a.byName[short]
	}
	if len(matches) != 1 {
		return "", false
	}
	return matches[0], true
}

func (a *Allocation) hasSameHosts(other Allocation) bool {
	return len(a.Hosts) == len(other.Hosts) && !slices.ContainsFunc(other.Hosts, func(h hostfile.Host) bool {
		_, ok := a.Lookup(h.Name)
		return !ok
	})
}

func shortName(name string) string {
	short, _, _ := strings.Cut(name, ".")
	return short
}

// firstSet returns the first of the variables that has a value, or "".
func firstSet(variables ...string) string {
	for _, name := range variables {
		if os.Getenv(name) != "" {
			return name
		}
	}
	return ""
}

// readFile reads the hostfile that a variable names. A line without a count has the given slots.
func readFile(variable string, slots int) (Allocation, error) {
	f, err := hostfile.Read(os.Getenv(variable), slots)
	a := Allocation{List: f.List}
	if f.Warning != "" {
		a.Warnings = []string{f.Warning}
	}
	return a, err
}
