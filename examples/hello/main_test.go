package main

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/gompirun/gompi/internal/bootstrap"
)

// The test binary serves as the program when this is its argument.
const asProgram = "as-hello"

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == asProgram {
		main()
		return
	}
	m.Run()
}

func Example() {
	main()
	// Output: hello from rank 0 of 1: the sum is 1
}

func TestEveryRankGetsTheSum(t *testing.T) {
	const ranks = 3
	hub, err := bootstrap.NewHub(ranks)
	if err != nil {
		t.Fatal(err)
	}
	defer hub.Close()
	g, ctx := errgroup.WithContext(t.Context())
	for rank := range ranks {
		g.Go(func() error {
			cmd := exec.CommandContext(ctx, os.Args[0], asProgram)
			cmd.Env = append(os.Environ(), hub.Identity(rank).Environ()...)
			cmd.Stderr = os.Stderr
			got, err := cmd.Output()
			if want := fmt.Sprintf("hello from rank %d of 3: the sum is 6\n", rank); err == nil && string(got) != want {
				return fmt.Errorf("got %q, want %q", got, want)
			}
			return err
		})
	}
	if err := g.Wait(); err != nil {
		t.Error(err)
	}
}
