package e2e

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

// Each rank exits as soon as it has an error, and so must have passed the cause on before.
func TestManyProcessesThatExitOnAnErrorAllNameTheFirstToDie(t *testing.T) {
	optIn(t, scaleVariable)
	const ranks, perHost, victim = 40, 4, 22
	fromAny := func(ctx context.Context, c *comm.Comm) error {
		_, err := comm.Recv(ctx, c, accel.Host(make([]int, 1)), comm.AnySource, 0)
		return err
	}
	for name, wait := range map[string]ranktest.Body{"barrier": collective.Barrier, "any source": fromAny} {
		t.Run(name, func(t *testing.T) {
			job := ranktest.Job{Ranks: ranks, Adjust: func(rank int, r *ranktest.Rank) { r.Host = fmt.Sprint(rank / perHost) }}
			outcomes := job.Outcomes(t, func(ctx context.Context, c *comm.Comm) error {
				err := collective.Barrier(ctx, c)
				if err == nil && c.Rank() != victim {
					err = wait(ctx, c)
				}
				fmt.Println(err)
				os.Exit(0)
				return nil
			})
			for rank, o := range outcomes {
				if want := fmt.Sprint("rank ", victim, " has exited without Close"); rank != victim && !strings.Contains(o.Output, want) {
					t.Errorf("rank %d has ended with status %d: %s", rank, o.Status, o.Output)
				}
			}
		})
	}
}
