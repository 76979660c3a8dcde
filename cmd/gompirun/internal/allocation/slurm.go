package main

import (
	"cmp"
	"fmt"
	"os"

	"github.com/gompirun/gompi/cmd/gompirun/internal/hostfile"
	"github.com/gompirun/gompi/internal/bootstrap"
)

// slurmAllocation returns the nodes of the Slurm allocation that gompirun runs in, if any. It
// returns none if gompirun is one of several tasks of a step, or was started by a rank of another
// job: it has then been placed already, and stays on its own node.
func slurmAllocation() ([]hostfile.Host, error) {
	nodes := os.Getenv("SLURM_JOB_NODELIST")
	placed := cmp.Or(os.Getenv("SLURM_STEP_NUM_TASKS"), "1") != "1" || os.Getenv(bootstrap.EnvRank) != ""
	if os.Getenv("SLURM_JOB_ID") == "" || nodes == "" || placed {
		return nil, nil
	}
	// Within a step, SLURM_TASKS_PER_NODE describes the step.
	counts := os.Getenv("SLURM_TASKS_PER_NODE")
	if counts == "" || os.Getenv("SLURM_STEP_NUM_TASKS") != "" {
		counts = os.Getenv("SLURM_JOB_CPUS_PER_NODE")
	}
	hosts, err := hostfile.ParseSlurm(nodes, counts)
	if err != nil {
		return nil, fmt.Errorf("reading the Slurm allocation: %w; give the hosts with --host", err)
	}
	return hosts, nil
}

// srunCommand returns the command that runs a program on a node of the allocation. It starts a step
// of one task, which gets all of the job's resources on that node and has unbuffered streams.
func srunCommand(h hostfile.Host) []string {
	return []string{
		"srun", "--nodes=1", "--ntasks=1", "--nodelist=" + h.Name, "--overlap", "--whole", "--cpu-bind=none",
		"--mpi=none", "--unbuffered", "--input=all", "--export=ALL", "--quiet", "--job-name=gompirun",
	}
}

// srunUnset lists the variables to hide from srun. They would make it give that task only the
// resources of a single rank, expect more tasks, or redirect the output.
var srunUnset = []string{
	"SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK", "SLURM_TRES_PER_TASK", "SLURM_GPUS_PER_TASK", "SLURM_GPU_BIND",
	"SLURM_NTASKS_PER_NODE", "SLURM_NTASKS_PER_SOCKET", "SLURM_NTASKS_PER_CORE", "SLURM_NTASKS_PER_GPU",
	"SLURM_DISTRIBUTION", "SLURM_HOSTFILE", "SLURM_EXACT", "SLURM_EXCLUSIVE",
	"SLURM_LABELIO", "SLURM_STDOUTMODE", "SLURM_STDERRMODE",
}
