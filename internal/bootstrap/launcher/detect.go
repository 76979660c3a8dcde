// Package launcher joins a process to its job under whichever launcher started it: gompirun, Slurm,
// an MPI launcher, torchrun, or anything that sets a few variables. The setting that names the
// launcher is Config.Engine, or GOMPI_ENGINE.
//
// Only gompirun runs a hub of its own. Under other launchers rank 0 runs one during start-up, and
// the other ranks learn its address and the secret through PMI, from a private file, or from the
// user.
//
// Nothing here keeps a caller's buffer. A Session's methods may run concurrently with those
// of its Client, but not with each other, except for Abort.
package launcher

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"strconv"

	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/settings"
)

// Place holds what the launcher has told a process about its job.
type Place struct {
	Launcher string // the launcher, as a value of settings.Engine
	// Identity has an Addr under gompirun, and where the user has given one. It has a
	// Secret only under gompirun.
	bootstrap.Identity

	env         bootstrap.Env
	oneHost     bool   // all ranks are known to be on this host
	jobID       string // distinguishes the job from the user's other jobs; may be empty
	defaultAddr string // where rank 0 listens if the user gives a secret and no address
	pmiFD       int
	other       *otherLauncher // the launcher whose variables the engine env has read, if any
	sizeAssumed bool           // that launcher gives no size, so there may be other copies
}

// Detect reads the variables of the named launcher. If the name is auto, it first finds out which
// launcher started the process.
func Detect(name string, env bootstrap.Env) (Place, error) {
	auto := name == settings.Auto
	if auto {
		name = recognise(env)
	}
	p := Place{Launcher: name, env: env}
	var err error
	switch name {
	case settings.None:
		p.Size = 1
	case settings.Gompirun:
		err = p.readGompirun()
	case settings.PMI:
		err = p.readPMI()
	case settings.Slurm:
		err = p.readSlurm()
	case settings.OpenMPI:
		err = p.readOpenMPI()
	case settings.Torchrun:
		err = p.readTorchrun()
	default:
		err = p.readVariables()
	}
	if err == nil && name != settings.None && env(bootstrap.EnvAddr) != "" {
		p.Addr, err = env.Address(bootstrap.EnvAddr)
		p.oneHost = p.oneHost || isLoopback(p.Addr)
	}
	if err != nil {
		return Place{}, fmt.Errorf("reading the variables of the launcher %q (%s overrides it): %w", name, settings.Engine.Variable(), err)
	}
	if auto && p.other != nil && p.Size == 1 {
		p.Launcher = settings.None // a single copy needs nothing from its launcher
	}
	return p, nil
}

// recognise returns the name of the launcher. It checks the innermost launcher first, since each
// passes on the variables of the launcher that it runs in.
func recognise(env bootstrap.Env) string {
	set := func(name string) bool { return env(name) != "" }
	other := findOther(env)
	switch {
	case set(bootstrap.EnvRank) && set(bootstrap.EnvSecret) && isLoopback(env(bootstrap.EnvAddr)):
		return settings.Gompirun
	case set(bootstrap.EnvRank):
		return settings.Env
	case set("TORCHELASTIC_RUN_ID"):
		return settings.Torchrun
	case set("OMPI_COMM_WORLD_RANK"):
		return settings.OpenMPI
	case set("PMI_FD") || set("PMI_PORT") && !mpirunRsh.started(env):
		return settings.PMI
	case set("RANK") && set("WORLD_SIZE") && set("MASTER_ADDR"):
		return settings.Torchrun
	case inStep(env) && (other == nil || !other.insideSlurm):
		return settings.Slurm
	case other != nil || set(bootstrap.EnvSize) || set(bootstrap.EnvAddr):
		return settings.Env
	}
	return settings.None
}

func isLoopback(addr string) bool {
	host, _, _ := netauth.SplitAddress(addr)
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || host == "localhost"
}

// inStep reports whether srun started the process as a task. Batch scripts and salloc's
// shell have a task's variables too, with no step or one of the numbers that Slurm reserves.
func inStep(env bootstrap.Env) bool {
	const firstReserved = 0xfffffff0
	step, err := strconv.ParseUint(env("SLURM_STEP_ID"), 10, 32)
	return err == nil && step < firstReserved && env("SLURM_STEP_NUM_TASKS") != ""
}

func (p *Place) readGompirun() (err error) {
	p.Identity, err = p.env.Identity()
	if err == nil && p.Addr == "" {
		err = errors.New("gompirun did not start this process")
	}
	return err
}

func (p *Place) readPMI() (err error) {
	if p.env("PMI_FD") == "" && p.env("PMI_PORT") != "" {
		return errors.New("PMI is offered on a port, and gompi needs it on a descriptor: leave out mpiexec's -pmi-port")
	}
	if p.pmiFD, err = p.env.Number("PMI_FD", 0, math.MaxInt32); err != nil {
		return err
	}
	p.Rank, p.Size, err = p.env.RankAndSize("PMI_RANK", "PMI_SIZE")
	p.oneHost = p.env("SLURM_STEP_NUM_NODES") == "1"
	if p.underHydra() {
		p.oneHost = p.equalsSize("MPI_LOCALNRANKS")
	}
	return err
}

func (p *Place) underHydra() bool {
	return p.Launcher == settings.PMI && p.env("MPI_LOCALNRANKS") != ""
}

func (p *Place) readSlurm() (err error) {
	p.Rank, p.Size, err = p.env.RankAndSize("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")
	p.oneHost = p.env("SLURM_STEP_NUM_NODES") == "1"
	p.jobID = p.describeVariables("SLURM_CLUSTER_NAME", "SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT")
	return err
}

func (p *Place) readOpenMPI() (err error) {
	p.Rank, p.Size, err = p.env.RankAndSize("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")
	p.oneHost = p.equalsSize("OMPI_COMM_WORLD_LOCAL_SIZE")
	p.jobID = p.describeVariables("PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "OMPI_MCA_orte_hnp_uri")
	return err
}

// readTorchrun makes the port after MASTER_PORT the default, since torchrun listens on MASTER_PORT
// itself.
func (p *Place) readTorchrun() (err error) {
	if p.Rank, p.Size, err = p.env.RankAndSize("RANK", "WORLD_SIZE"); err != nil {
		return err
	}
	p.oneHost = p.equalsSize("LOCAL_WORLD_SIZE")
	p.jobID = p.describeVariables("MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT")
	if p.oneHost {
		p.jobID += hostname() // MASTER_ADDR may be localhost
		return nil
	}
	port, err := p.env.Number("MASTER_PORT", 1, math.MaxUint16-1)
	p.defaultAddr = net.JoinHostPort(p.env("MASTER_ADDR"), strconv.Itoa(port+1))
	return err
}

func (p *Place) readVariables() (err error) {
	const index = "JOB_COMPLETION_INDEX"
	rank := bootstrap.EnvRank
	switch other := findOther(p.env); {
	case p.env(rank) != "":
	case p.env(index) != "" && (other == nil || p.env(bootstrap.EnvSize) != ""):
		rank = index
	case other != nil:
		p.other = other
		return p.readOther()
	}
	p.Rank, p.Size, err = p.env.RankAndSize(rank, bootstrap.EnvSize)
	return err
}

func (p *Place) equalsSize(name string) bool { return p.env(name) == strconv.Itoa(p.Size) }

// describeVariables returns the names and values of those of the variables that are set.
func (p *Place) describeVariables(names ...string) (text string) {
	for _, name := range names {
		if value := p.env(name); value != "" {
			text += fmt.Sprintf("%s=%q ", name, value)
		}
	}
	return text
}
