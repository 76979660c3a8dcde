package bench

import (
	"context"
	"flag"
	"os"

	"github.com/gompirun/gompi/bench/internal/chart"
)

// chartCommand draws the results that other commands have printed.
type chartCommand struct{}

func (chartCommand) declare(*flag.FlagSet) {}
func (chartCommand) prepare() (int, error) { return 0, nil }

func (chartCommand) run(_ context.Context, out *report) error {
	return chart.Draw(out.stdout, os.Stdin)
}
