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
	"flag"
	"fmt"
	"image"
	"io"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/examples/internal/program"
)

// maxColours is what a PNG's palette holds.
const maxColours = 256

func main() { program.Main("kmeans", run) }

// A task is what the command line asks for.
type task struct {
	colours, rounds int
	output          string
	picture         image.Image
	device          *accel.Device // holds the sums, if not nil
}

func run(ctx context.Context, world *comm.Comm, args []string, stdout io.Writer) error {
	t, problem := prepare(world, args)
	if ok, err := program.Agree(ctx, world, problem, stdout); !ok {
		return err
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
func prepare(world *comm.Comm, args []string) (t task, err error) {
	flags := flag.NewFlagSet("kmeans", flag.ContinueOnError)
	flags.IntVar(&t.colours, "k", 16, "the `number` of colours, from 1 to 256")
	flags.IntVar(&t.rounds, "rounds", 50, "stop after this `number` of rounds, if the colours still move")
	flags.StringVar(&t.output, "o", "kmeans.png", "the PNG `file` to write")
	backend := flags.String("device", "", "keep the sums in device memory: `cuda`, opencl or emu")
	switch err := program.Parse(flags, args, 1, "[flags] [picture]\n\nReduces the colours of a PNG or JPEG picture, or of one that it draws."); {
	case err != nil:
		return t, err
	case t.colours < 1 || t.colours > maxColours:
		return t, fmt.Errorf("-k is %d: want 1 to %d colours", t.colours, maxColours)
	case t.rounds < 1:
		return t, fmt.Errorf("-rounds is %d: want at least 1", t.rounds)
	}
	if *backend != "" {
		if t.device, err = program.OpenDevice(world, *backend); err != nil {
			return t, err
		}
	}
	if flags.NArg() == 0 {
		t.picture = sunset{}
		return t, nil
	}
	t.picture, err = readPicture(flags.Arg(0))
	return t, err
}
