package launcher

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/settings"
)

// An otherLauncher is a launcher that has no engine of its own, because all that gompi takes from it
// is a few variables. The engine env reads those where GOMPI_RANK is not set. Every string but the name
// is the name of a variable, and only rank must be given.
type otherLauncher struct {
	name   string
	rank   string
	marker string // must be set too, where the rank's variable alone does not identify the launcher
	size   string // not every configuration of a launcher sets it

	localSize string // the number of ranks on this host
	hosts     string // the number of hosts
	// job distinguishes the job from the user's other jobs. It does so only if the first variable is set.
	job []string
	// insideSlurm says that the launcher's daemons may be the tasks of a Slurm step, whose variables the
	// ranks then inherit. For the others Slurm takes precedence, since its plug-ins set their variables too.
	insideSlurm bool
	// commonNames says that the variables are also set without a launcher, as to -1 for "not
	// distributed". They count only if the size is above 1.
	commonNames bool
}

// otherLaunchers is in order of precedence. Several of them also set the variables of PMI or of PMIx,
// so those two come after them.
var otherLaunchers = []otherLauncher{
	{name: "prterun", rank: "PMIX_RANK", marker: "PRTE_LAUNCHED", job: []string{"PMIX_NAMESPACE"}, insideSlurm: true},
	mpirunRsh,
	{
		name: "Flux", rank: "FLUX_TASK_RANK", size: "FLUX_JOB_SIZE", hosts: "FLUX_JOB_NNODES",
		job: []string{"FLUX_JOB_ID", "FLUX_JOB_ID_PATH"}, insideSlurm: true,
	},
	{name: "jsrun", rank: "JSM_NAMESPACE_RANK", size: "JSM_NAMESPACE_SIZE", job: []string{"PMIX_NAMESPACE", "LSB_JOBID"}},
	{name: "Cray PALS", rank: "PALS_RANKID", size: "PMI_SIZE", localSize: "PALS_LOCAL_SIZE", job: []string{"PALS_APID"}},
	{name: "Cray ALPS", rank: "ALPS_APP_PE", job: []string{"ALPS_APP_ID"}},
	{name: "IBM POE", rank: "MP_CHILD", size: "MP_PROCS"},
	{name: "Platform MPI", rank: "MPI_RANKID", size: "MPI_NRANKS"},
	{name: "horovodrun", rank: "HOROVOD_RANK", size: "HOROVOD_SIZE", localSize: "HOROVOD_LOCAL_SIZE"},
	{name: "a PMI launcher", rank: "PMI_RANK", size: "PMI_SIZE"},
	{name: "a PMIx launcher", rank: "PMIX_RANK", job: []string{"PMIX_NAMESPACE"}},
	{name: "a PyTorch launcher", rank: "RANK", size: "WORLD_SIZE", localSize: "LOCAL_WORLD_SIZE", commonNames: true},
}

// mpirunRsh is MVAPICH's launcher. Its MPIRUN_ID is a process ID, so the job's ID needs the host too.
var mpirunRsh = otherLauncher{
	name: "mpirun_rsh", rank: "PMI_ID", marker: "MPIRUN_NPROCS", size: "MPIRUN_NPROCS", localSize: "MV2_COMM_WORLD_LOCAL_SIZE",
	job: []string{"MPIRUN_ID", "MPISPAWN_MPIRUN_HOST"}, insideSlurm: true,
}

// started reports whether the process has the launcher's variables.
func (l otherLauncher) started(env bootstrap.Env) bool {
	if size, _ := strconv.Atoi(env(l.size)); l.commonNames && size < 2 {
		return false
	}
	return env(l.rank) != "" && (l.marker == "" || env(l.marker) != "")
}

// findOther returns the first of otherLaunchers that has started the process, or nil.
func findOther(env bootstrap.Env) *otherLauncher {
	i := slices.IndexFunc(otherLaunchers, func(l otherLauncher) bool { return l.started(env) })
	if i < 0 {
		return nil
	}
	return &otherLaunchers[i]
}

// readOther reads the variables of p.other. GOMPI_SIZE gives the size where the launcher does not.
func (p *Place) readOther() (err error) {
	l, given := p.other, p.env(bootstrap.EnvSize)
	size := l.size
	if p.env(size) == "" {
		size = bootstrap.EnvSize
	}
	if p.env(size) == "" {
		return p.assumeOnlyCopy()
	}
	if p.Rank, p.Size, err = p.env.RankAndSize(l.rank, size); err != nil {
		return err
	}
	if n, err := strconv.Atoi(given); given != "" && (err != nil || n != p.Size) {
		return fmt.Errorf("%s=%q, but %s has set %s=%d", bootstrap.EnvSize, given, l.name, size, p.Size)
	}
	p.oneHost = p.equalsSize(l.localSize) || p.env(l.hosts) == "1"
	if len(l.job) > 0 && p.env(l.job[0]) != "" {
		p.jobID = p.describeVariables(l.job...)
	}
	return nil
}

// assumeOnlyCopy handles a process that has a rank and no size. It fails if anything shows that there are
// other ranks. Rank 0 usually cannot tell, so it becomes a job of one rank, and Join logs a warning.
func (p *Place) assumeOnlyCopy() error {
	l := p.other
	rank, err := p.env.Number(l.rank, 0, bootstrap.MaxSize-1)
	if err != nil {
		return err
	}
	local := p.env(l.localSize)
	if rank > 0 || local != "" && local != "1" || p.env(bootstrap.EnvAddr) != "" {
		return fmt.Errorf("%s started this process as rank %d (%s), and does not say how many ranks there are: %s", l.name, rank, l.rank, sizeFix)
	}
	p.Size, p.sizeAssumed = 1, true
	return nil
}

var sizeFix = fmt.Sprintf("set %s to the number of ranks on all of them, or %s=%s to run independent copies",
	bootstrap.EnvSize, settings.Engine.Variable(), settings.None)
