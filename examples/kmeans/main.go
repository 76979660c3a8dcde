// Kmeans reduces the colours of a PNG or JPEG picture by k-means, each rank taking a
// share of the pixels.
//
//	gompirun -n 4 ./kmeans -k 8 photo.jpg
//
// With no argument it draws its own picture. All sums are integers, so the result is the
// same, byte for byte, for any number of ranks and on any device.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"image"
	"io"
	"os"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/cuda"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/reduce"
)

// maxColours is what a PNG's palette holds.
const maxColours = 256

func main() {
	ctx := context.Background()
	world, err := comm.Init(ctx, comm.Config{})
	if err == nil {
		err = run(ctx, world, os.Args[1:], os.Stdout)
	}
	if err == nil {
		err = world.Close()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "kmeans:", err)
		os.Exit(1)
	}
}

// A task is what the command line asks for.
type task struct {
	colours, rounds int
	output          string
	picture         image.Image
	device          *accel.Device // holds the sums, if not nil
}

func run(ctx context.Context, world *comm.Comm, args []string, stdout io.Writer) error {
	if world.Rank() != 0 {
		stdout = io.Discard
	}
	t, problem := prepare(args, stdout)

	// Ranks tend to have the same problem. The lowest reports it, and the others just stop.
	first := []int{world.Size()}
	if problem != nil {
		first[0] = world.Rank()
	}
	if err := collective.Allreduce(ctx, world, accel.Host(first), accel.Host(first), reduce.Min); err != nil {
		return err
	}
	if first[0] == world.Rank() && !errors.Is(problem, flag.ErrHelp) {
		return problem
	}
	if first[0] < world.Size() {
		return nil
	}

	r, err := quantise(ctx, world, t)
	if err != nil || world.Rank() != 0 {
		return err
	}
	if err := writePicture(t.output, r.picture); err != nil {
		return err
	}
	size, where := r.picture.Rect.Size(), "host"
	if t.device != nil {
		where = t.device.String()
	}
	_, err = fmt.Fprintf(stdout, "%dx%d pixels, ranks: %d, colours: %d, rounds: %d, error: %.2f of 255 (root mean square)\n"+
		"sums in %s memory: transport %s, algorithm %s, operator %s\nwrote %s\n",
		size.X, size.Y, world.Size(), len(r.picture.Palette), r.rounds, r.rmsError,
		where, r.route.Transport, r.route.Algorithm, r.route.Operator, t.output)
	return err
}

// prepare reads the command line and the picture, and opens the device.
func prepare(args []string, help io.Writer) (t task, err error) {
	flags := flag.NewFlagSet("kmeans", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.IntVar(&t.colours, "k", 16, "the `number` of colours, from 1 to 256")
	flags.IntVar(&t.rounds, "rounds", 50, "stop after this `number` of rounds, if the colours still move")
	flags.StringVar(&t.output, "o", "kmeans.png", "the PNG `file` to write")
	backend := flags.String("device", "", "keep the sums in device memory: `cuda` or emu")
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprint(help, "Usage: kmeans [flags] [picture]\n\nReduces the colours of a PNG or JPEG picture, or of one that it draws.\n\n")
		flags.SetOutput(help)
		flags.PrintDefaults()
		return t, err
	case err != nil:
		return t, fmt.Errorf("%w (see kmeans -h)", err)
	case t.colours < 1 || t.colours > maxColours:
		return t, fmt.Errorf("-k is %d: want 1 to %d colours", t.colours, maxColours)
	case t.rounds < 1:
		return t, fmt.Errorf("-rounds is %d: want at least 1", t.rounds)
	case flags.NArg() > 1:
		return t, fmt.Errorf("unexpected argument %q: give flags first, then one picture", flags.Arg(1))
	}

	switch *backend {
	case "":
	case "cuda":
		t.device, err = cuda.Open(0)
	case "emu":
		t.device, err = emu.Open(0)
	default:
		err = fmt.Errorf("-device is %q: want cuda or emu", *backend)
	}
	if err != nil {
		return t, err
	}
	if flags.NArg() == 0 {
		t.picture = sunset{}
		return t, nil
	}
	t.picture, err = readPicture(flags.Arg(0))
	return t, err
}
