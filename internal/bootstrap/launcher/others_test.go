package launcher

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/gompirun/gompi/internal/settings"
)

const (
	inPMIx      = " PMIX_RANK=2 PMIX_NAMESPACE=prterun-a-1@1 "
	inPrterun   = inPMIx + "PRTE_LAUNCHED=1 "
	inMpirunRsh = " PMI_PORT=a:9 PMI_ID=2 MPIRUN_NPROCS=3 MPIRUN_ID=77 MPISPAWN_MPIRUN_HOST=a "
	inFlux      = " FLUX_TASK_RANK=2 FLUX_JOB_SIZE=3 FLUX_JOB_NNODES=2 FLUX_JOB_ID=f2 FLUX_JOB_ID_PATH=/f1/f2 "
	inJsrun     = " JSM_NAMESPACE_RANK=2 JSM_NAMESPACE_SIZE=3 LSB_JOBID=7 PMIX_RANK=2 PMIX_NAMESPACE=1 "
	inPALS      = " PALS_RANKID=2 PALS_APID=a-b PALS_LOCAL_SIZE=2 "
	inALPS      = " ALPS_APP_PE=2 ALPS_APP_ID=7 "
	ofThree     = " GOMPI_SIZE=3 "
)

func TestOtherLaunchersStartOneJob(t *testing.T) {
	for variables, want := range map[string]string{
		inPrterun + ofThree:                         "prterun, file",
		inSrun + inPrterun + ofThree:                "prterun, file",
		inPALS + inPrterun + ofThree:                "prterun, file",
		inPMIx + ofThree:                            "a PMIx launcher, file",
		inMpirunRsh:                                 "mpirun_rsh, file",
		inSrun + inMpirunRsh:                        "mpirun_rsh, file",
		inMpirunRsh + "MV2_COMM_WORLD_LOCAL_SIZE=3": "mpirun_rsh, file, one host",
		inFlux:                                 "Flux, file",
		inFlux + ofThree:                       "Flux, file",
		inSrun + inFlux + inPALS + inPMIx:      "Flux, file",
		inFlux + "FLUX_JOB_NNODES=1":           "Flux, file, one host",
		inJsrun:                                "jsrun, file",
		inJsrun + "PMIX_NAMESPACE=":            "jsrun", // an LSF job may have several steps
		inPALS + "PMI_RANK=2 PMI_SIZE=3":       "Cray PALS, file",
		inPALS + inPMIx + ofThree:              "Cray PALS, file",
		inPALS + ofThree + "PALS_LOCAL_SIZE=3": "Cray PALS, file, one host",
		inALPS + ofThree:                       "Cray ALPS, file",
		"MP_CHILD=2 MP_PROCS=3":                "IBM POE",
		"MPI_RANKID=2 MPI_NRANKS=3":            "Platform MPI",
		"HOROVOD_RANK=2 HOROVOD_SIZE=3":        "horovodrun",
		"PMI_RANK=2 PMI_SIZE=3":                "a PMI launcher",
		"RANK=2 WORLD_SIZE=3 LOCAL_RANK=0":     "a PyTorch launcher",
	} {
		p, err := Detect(settings.Auto, Variables(variables))
		if err != nil || p.Launcher != settings.Env || p.Rank != 2 || p.Size != 3 {
			t.Errorf("%s: got rank %d of %d under %q, %v", variables, p.Rank, p.Size, p.Launcher, err)
			continue
		}
		got := p.other.name
		if p.jobID != "" {
			got += ", file"
		}
		if p.oneHost {
			got += ", one host"
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", variables, got, want)
		}
	}
}

func TestOtherLaunchersYieldToTheEngines(t *testing.T) {
	for _, c := range []struct{ engine, variables, want string }{
		{"auto", inSrun + "PMIX_RANK=1 PMIX_NAMESPACE=slurm.pmix.7.0", "slurm 1/2"},
		{"auto", inSrun + "PALS_RANKID=1 PALS_APID=7.0 PMI_RANK=1 PMI_SIZE=2", "slurm 1/2"},
		{"auto", inPrterun + inOpenMPI, "openmpi 3/4"},
		{"auto", inFlux + inPMI, "pmi 2/3"},
		{"auto", inPALS + inTorch, "torchrun 4/5"},
		{"auto", inPrterun + inGompirun + "LOCAL_RANK=5", "gompirun 5/6"},
		{"auto", inFlux + "GOMPI_RANK=6 GOMPI_SIZE=7", "env 6/7"},
		{"auto", inContainer + "RANK=0 WORLD_SIZE=1", "env 6/7"},
		{"slurm", inSrun + inPrterun, "slurm 1/2"},
		{"none", inPrterun, "none 0/1"},
		{"none", inFlux, "none 0/1"},
		// Batch scripts, and what a user exports in one.
		{"auto", "PBS_JOBID=7 PBS_NODEFILE=/f LSB_JOBID=7 FLUX_URI=local:///f MP_PROCS=4 PMIX_MCA_gds=hash", "none 0/1"},
		{"auto", "WORLD_SIZE=4 LOCAL_RANK=1", "none 0/1"},
		{"auto", "RANK=3", "none 0/1"},
		{"auto", "RANK=-1 WORLD_SIZE=-1", "none 0/1"},
		{"auto", "RANK=-1 WORLD_SIZE=1", "none 0/1"},
		{"auto", "RANK=captain WORLD_SIZE=large", "none 0/1"},
	} {
		p, err := Detect(c.engine, Variables(c.variables))
		if got := fmt.Sprintf("%s %d/%d", p.Launcher, p.Rank, p.Size); got != c.want || p.other != nil || err != nil {
			t.Errorf("%s in %s: got %s, %v, want %s", c.engine, c.variables, got, err, c.want)
		}
	}
}

func TestACopyThatCannotJoinIsToldWhatToSet(t *testing.T) {
	const fix = "set GOMPI_SIZE to the number of ranks on all of them, or GOMPI_ENGINE=none"
	for variables, want := range map[string]string{
		inPrterun:                                "prterun started this process as rank 2 (PMIX_RANK), and does not say how many ranks there are: " + fix,
		inSrun + inPrterun:                       fix,
		inPMIx:                                   fix,
		inALPS:                                   fix,
		"PMI_RANK=1":                             fix,
		inPALS + "PALS_RANKID=0":                 fix, // its host has two ranks
		inPrterun + "PMIX_RANK=0 GOMPI_ADDR=a:9": fix,
		inPrterun + "PMIX_RANK=two":              `PMIX_RANK="two": want a whole number`,
		inPrterun + "GOMPI_SIZE=2":               `PMIX_RANK="2": want a whole number from 0 to 1`,
		inFlux + "GOMPI_SIZE=4":                  `GOMPI_SIZE="4", but Flux has set FLUX_JOB_SIZE=3`,
	} {
		if _, err := Detect(settings.Auto, Variables(variables)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", variables, err, want)
		}
	}
}

func TestASingleCopyIsAJobOfOneRank(t *testing.T) {
	for variables, warnings := range map[string]int{
		inPrterun + "PMIX_RANK=0":                   1,
		inSrun + inPrterun + "PMIX_RANK=0":          1,
		inPrterun + "PMIX_RANK=0 GOMPI_SIZE=1":      0,
		inFlux + "FLUX_TASK_RANK=0 FLUX_JOB_SIZE=1": 0,
		inMpirunRsh + "PMI_ID=0 MPIRUN_NPROCS=1":    0,
	} {
		p, err := Detect(settings.Auto, Variables(variables))
		if err != nil || p.Launcher != settings.None || p.Size != 1 {
			t.Fatalf("%s: got %d ranks under %q, %v", variables, p.Size, p.Launcher, err)
		}
		var log strings.Builder
		s, err := Join(t.Context(), p, Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		if err != nil {
			t.Fatal(err)
		}
		s.Close()
		if strings.Count(log.String(), "level=WARN") != warnings || strings.Count(log.String(), "set GOMPI_SIZE") != warnings {
			t.Errorf("%s: the log is %q, want %d warnings", variables, &log, warnings)
		}
	}
}

func TestACopyWithoutAnAddressIsToldHowToRunAlone(t *testing.T) {
	p, err := Detect(settings.Auto, Variables("RANK=0 WORLD_SIZE=4"))
	if err == nil {
		_, err = Join(t.Context(), p, Options{Logger: slog.New(slog.DiscardHandler)})
	}
	if text := fmt.Sprint(err); !strings.HasPrefix(text, "RANK makes this process one of 4 ranks") || !strings.HasSuffix(text, "GOMPI_ENGINE=none") {
		t.Errorf("the error is %v", err)
	}
}
