//go:build !race

package collective_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

func TestPlansAllocateNothing(t *testing.T) {
	onEach(t, transports, func(t *testing.T, cfg comm.Config) {
		ranktest.Job{Ranks: 3, Config: cfg}.Spawn(t, func(ctx context.Context, c *comm.Comm) (found error) {
			measure := func(l literal, o operands) error {
				p, err := l.plan(o)
				for _, form := range []struct {
					name string
					run  func() error
				}{{"Run", func() error { return p.Run(ctx) }}, {"Start", func() error { return startAndWait(ctx, p) }}} {
					run := func() { err = errors.Join(err, form.run()) }
					for range 5 {
						run()
					}
					if n := testing.AllocsPerRun(25, run); n != 0 {
						found = errors.Join(found, fmt.Errorf("%s, stretched by %d: %v allocations a %s", l.name, o.stretch, n, form.name))
					}
				}
				return err
			}
			err := errors.Join(eachLiteral(c, 1, onHost, measure), eachLiteral(c, 70_000, onHost, measure))
			return errors.Join(err, found)
		})
	})
}
