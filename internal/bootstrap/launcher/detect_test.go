package launcher

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/settings"
)

// Variables is an environment of NAME=value words, of which the last counts.
func Variables(words string) bootstrap.Env {
	values := map[string]string{}
	for word := range strings.FieldsSeq(words) {
		name, value, _ := strings.Cut(word, "=")
		values[name] = value
	}
	return func(name string) string { return values[name] }
}

const (
	inBatch     = " SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=8 "
	inSrun      = inBatch + "SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NUM_NODES=2 SLURM_PROCID=1 "
	inPMI       = " PMI_FD=9 PMI_RANK=2 PMI_SIZE=3 "
	inOpenMPI   = " OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4 PMIX_NAMESPACE=prterun-a-1@1 "
	inTorch     = " RANK=4 WORLD_SIZE=5 MASTER_ADDR=fd00::1 MASTER_PORT=29500 "
	inGompirun  = " GOMPI_RANK=5 GOMPI_SIZE=6 GOMPI_ADDR=127.0.0.1:9 GOMPI_SECRET=0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef "
	inContainer = " JOB_COMPLETION_INDEX=6 GOMPI_SIZE=7 GOMPI_ADDR=sum-0.sum:29400 "
)

func TestDetection(t *testing.T) {
	for _, c := range []struct{ launcher, variables, want string }{
		{"auto", "", "none 0/1 false"},
		{"auto", inBatch, "none 0/1 false"},
		{"auto", inSrun + "SLURM_STEP_ID=4294967290", "none 0/1 false"},
		{"auto", "JOB_COMPLETION_INDEX=3 RANK=1", "none 0/1 false"},
		{"auto", inSrun, "slurm 1/2 false"},
		{"auto", inSrun + "SLURM_STEP_NUM_NODES=1", "slurm 1/2 true"},
		{"auto", inSrun + "GOMPI_ADDR=node1:9", "slurm 1/2 false node1:9"},
		{"auto", inSrun + inPMI, "pmi 2/3 false"},
		{"auto", inSrun + inPMI + "SLURM_STEP_NUM_NODES=1 MPI_LOCALNRANKS=2", "pmi 2/3 false"},
		{"auto", inPMI + "MPI_LOCALNRANKS=3", "pmi 2/3 true"},
		{"auto", inSrun + inPMI + inOpenMPI, "openmpi 3/4 false"},
		{"auto", inSrun + inTorch, "torchrun 4/5 false [fd00::1]:29501"},
		{"auto", inSrun + inPMI + inTorch + "TORCHELASTIC_RUN_ID=none LOCAL_WORLD_SIZE=5", "torchrun 4/5 true"},
		{"auto", inSrun + inPMI + inOpenMPI + inGompirun, "gompirun 5/6 true 127.0.0.1:9"},
		{"auto", inGompirun + "GOMPI_ADDR=node1:9", "env 5/6 false node1:9"},
		{"auto", inGompirun + "GOMPI_SECRET=", "env 5/6 true 127.0.0.1:9"},
		{"auto", inContainer, "env 6/7 false sum-0.sum:29400"},
		{"slurm", inSrun + inPMI, "slurm 1/2 false"},
		{"none", inSrun + inGompirun, "none 0/1 false"},
	} {
		p, err := Detect(c.launcher, Variables(c.variables))
		if got := strings.TrimSpace(fmt.Sprintf("%s %d/%d %t %s%s", p.Launcher, p.Rank, p.Size, p.oneHost, p.Addr, p.defaultAddr)); got != c.want || err != nil {
			t.Errorf("%s in %s: got %s, %v, want %s", c.launcher, c.variables, got, err, c.want)
		}
	}
}

func TestBadVariablesAreNamed(t *testing.T) {
	for _, c := range []struct{ launcher, variables, want string }{
		{"auto", inSrun + "SLURM_PROCID=2", `SLURM_PROCID="2": want a whole number from 0 to 1`},
		{"auto", inPMI + "PMI_FD=nine", "PMI_FD"},
		{"auto", "PMI_PORT=node1:9 PMI_ID=0", "-pmi-port"},
		{"auto", inOpenMPI + "OMPI_COMM_WORLD_SIZE=65537", "OMPI_COMM_WORLD_SIZE"},
		{"auto", inTorch + "MASTER_PORT=65535", "MASTER_PORT"},
		{"auto", inContainer + "GOMPI_SIZE=", "GOMPI_SIZE"},
		{"auto", inContainer + "GOMPI_ADDR=sum-0.sum", "want host:port"},
		{"auto", "GOMPI_SIZE=2", "GOMPI_RANK"},
		{"gompirun", inSrun, "gompirun did not start"},
		{"openmpi", inSrun, "OMPI_COMM_WORLD_SIZE"},
	} {
		if _, err := Detect(c.launcher, Variables(c.variables)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s in %s: got %v, want %q", c.launcher, c.variables, err, c.want)
		}
	}
}

func TestEachJobHasAFileOfItsOwn(t *testing.T) {
	files := map[rendezvousFile]string{}
	for _, variables := range []string{
		inSrun, inSrun + "SLURM_STEP_ID=1", inSrun + "SLURM_JOB_ID=8", inSrun + "SLURM_RESTART_COUNT=1", inSrun + "SLURM_CLUSTER_NAME=b",
		inOpenMPI, inOpenMPI + "PMIX_NAMESPACE=../../x", inTorch, inTorch + "TORCHELASTIC_RESTART_COUNT=1",
		inPrterun + ofThree, inPrterun + ofThree + "PMIX_NAMESPACE=prterun-a-1@2", inFlux, inFlux + "FLUX_JOB_ID_PATH=/f0/f2",
		inMpirunRsh, inMpirunRsh + "MPISPAWN_MPIRUN_HOST=b", inJsrun, inJsrun + "LSB_JOBID=8", inJsrun + "PMIX_NAMESPACE=2",
	} {
		p, err := Detect(settings.Auto, Variables(variables))
		file, fileErr := newRendezvousFile("/shared", p)
		if err != nil || fileErr != nil || files[file] != "" || strings.Count(string(file), "/") != 2 {
			t.Errorf("%s has the file %s, as has %q: %v, %v", variables, file, files[file], err, fileErr)
		}
		files[file] = variables
	}
}
