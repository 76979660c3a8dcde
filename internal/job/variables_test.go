package job_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

func doNothing(context.Context, *comm.Comm) error { return nil }

func TestTheFirstRankThatHasAnUnknownVariableLogsIt(t *testing.T) {
	j := ranktest.Job{Ranks: 4, Adjust: func(rank int, _ *ranktest.Rank) { // it runs in the rank's process
		if rank >= 1 {
			t.Setenv("gompi_secret", "hunter2")
		}
		if rank == 3 {
			t.Setenv("gompi_tls\nlevel", "1")
		}
	}}
	want := []string{
		"rank=0 variable=GOMPI_TRANSPROT nearest=GOMPI_TRANSPORT\n",
		"rank=1 variable=gompi_secret nearest=GOMPI_SECRET\n",
		"",
		`rank=3 variable="gompi_tls\nlevel" nearest=GOMPI_TLS` + "\n",
	}
	for rank, o := range j.Outcomes(t, doNothing, "GOMPI_TRANSPROT=hunter2") {
		warnings := strings.Count(o.Output, "not a setting")
		if o.Status != 0 || warnings != min(len(want[rank]), 1) || !strings.Contains(o.Output, want[rank]) || strings.Contains(o.Output, "hunter2") {
			t.Errorf("rank %d ended with status %d and %q, want %q", rank, o.Status, o.Output, want[rank])
		}
	}
}

func TestAnUnknownVariableIsLoggedWhenInitFails(t *testing.T) {
	t.Setenv("gompi_addr", "127.0.0.1:9")
	for failure, variables := range map[string]map[string]string{
		"GOMPI_SIZE":                     {"GOMPI_RANK": "1"},
		"have no way to find each other": {"GOMPI_RANK": "1", "GOMPI_SIZE": "2"},
	} {
		var log strings.Builder
		errs := ranktest.Job{Ranks: 1, Adjust: func(_ int, r *ranktest.Rank) {
			r.Identity, r.Env = bootstrap.Identity{}, func(name string) string { return variables[name] }
			r.Logger = slog.New(slog.NewTextHandler(&log, nil))
		}}.Errors(t, doNothing)
		if errs[0] == nil || !strings.Contains(errs[0].Error(), failure) || strings.Count(log.String(), "variable=gompi_addr nearest=GOMPI_ADDR") != 1 {
			t.Errorf("got the error %v and the log %q, want %q and one warning", errs[0], &log, failure)
		}
	}
}
