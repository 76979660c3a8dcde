package allocation

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"time"

	"github.com/gompirun/gompi/cmd/gompirun/internal/hostfile"
)

// A step that asks for no GPUs inherits the job's request. That suits an agent only if the request is
// by node. One by task gives it the GPUs of one rank, and one for the whole job cannot be met by one
// node. In such a job each step asks for the number that the job has on its node, which only the
// controller knows.

const scontrolTimeout = time.Minute

// gpusAreNotByNode reports whether the job has asked for GPUs in total, by task or by socket.
func gpusAreNotByNode() bool {
	return firstSet("SLURM_GPUS", "SLURM_GPUS_PER_TASK", "SLURM_GPUS_PER_SOCKET", "SLURM_NTASKS_PER_GPU") != "" ||
		strings.Contains(os.Getenv("SLURM_TRES_PER_TASK"), "gpu")
}

// mayLackGPUs reports whether the job has GPUs on this node that this process has not been given. A
// batch script has them all, the shell of salloc has none, and a step may have one task's.
func mayLackGPUs() bool {
	if os.Getenv(slurmStepTasks) != "" {
		return gpusAreNotByNode()
	}
	return os.Getenv("SLURM_JOB_GPUS") == "" && (gpusAreNotByNode() || os.Getenv("SLURM_GPUS_PER_NODE") != "")
}

// askForGPUs returns how many GPUs the job has on each of its nodes.
func askForGPUs() (map[string]int, error) {
	ctx, cancel := context.WithTimeout(context.Background(), scontrolTimeout)
	defer cancel()
	id := os.Getenv("SLURM_JOB_ID")
	details, err := exec.CommandContext(ctx, "scontrol", "--details", "show", "job", id).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return nil, fmt.Errorf("scontrol: %w: %s", err, strings.Join(strings.Fields(string(exit.Stderr)), " "))
	} else if err != nil {
		return nil, err
	}
	return parseGPUs(string(details), id)
}

var (
	nodesLine  = regexp.MustCompile(`^\s*Nodes=(\S+) CPU_IDs=.* GRES=(\S*)`)
	gpuIndexes = regexp.MustCompile(`(?:^|,)gpu(?::[^(,]*)?\(IDX:([\d,-]+)\)`)
)

// parseGPUs reads lines such as "Nodes=n[1-2] CPU_IDs=0-7 Mem=0 GRES=gpu:a100:2(IDX:0,3)". The details of a
// job array or a heterogeneous job also describe its other jobs.
func parseGPUs(details, id string) (map[string]int, error) {
	gpus, ours := make(map[string]int), false
	for line := range strings.Lines(details) {
		if strings.HasPrefix(line, "JobId=") {
			ours = strings.HasPrefix(line, "JobId="+id+" ")
		}
		fields := nodesLine.FindStringSubmatch(line)
		if fields == nil || !ours {
			continue
		}
		nodes, err := hostfile.ParseList(fields[1])
		if err != nil {
			return nil, fmt.Errorf("scontrol: %w", err)
		}
		for _, indexes := range gpuIndexes.FindAllStringSubmatch(fields[2], -1) {
			devices, err := hostfile.ParseList("gpu[" + indexes[1] + "]") // they are written like a range of nodes
			if err != nil {
				return nil, fmt.Errorf("scontrol: %w", err)
			}
			for _, node := range nodes.Hosts {
				gpus[node.Name] += len(devices.Hosts)
			}
		}
	}
	if len(gpus) == 0 {
		return nil, errors.New("scontrol shows none")
	}
	return gpus, nil
}
