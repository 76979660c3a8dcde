package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/color"
	"image/jpeg"
	"image/png"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

// runRanks runs the program, and returns what it prints and each rank's error.
func runRanks(t *testing.T, ranks int, cfg comm.Config, args ...string) (string, []error) {
	t.Helper()
	var stdout strings.Builder
	errs := make([]error, ranks)
	ranktest.Run(t, ranks, cfg, func(ctx context.Context, c *comm.Comm) error {
		errs[c.Rank()] = run(ctx, c, args, &stdout)
		return nil
	})
	return stdout.String(), errs
}

// reduced runs the program, and returns what it prints and the file that it writes.
func reduced(t *testing.T, ranks int, cfg comm.Config, args ...string) (string, []byte) {
	t.Helper()
	output := filepath.Join(t.TempDir(), "out.png")
	stdout, errs := runRanks(t, ranks, cfg, append([]string{"-o", output}, args...)...)
	for rank, err := range errs {
		if err != nil {
			t.Fatalf("rank %d: %v", rank, err)
		}
	}
	file, err := os.ReadFile(output)
	if err != nil {
		t.Fatal(err)
	}
	return stdout, file
}

func save(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "picture")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func encode(t *testing.T, picture image.Image) []byte {
	t.Helper()
	var b bytes.Buffer
	if err := png.Encode(&b, picture); err != nil {
		t.Fatal(err)
	}
	return b.Bytes()
}

func decode(t *testing.T, file []byte) *image.Paletted {
	t.Helper()
	picture, err := png.Decode(bytes.NewReader(file))
	if err != nil {
		t.Fatal(err)
	}
	return picture.(*image.Paletted)
}

func strip(colours ...color.NRGBA) image.Image {
	picture := image.NewNRGBA(image.Rect(0, 0, len(colours), 1))
	for x, c := range colours {
		picture.Set(x, 0, c)
	}
	return picture
}

func smallJPEG(t *testing.T) []byte {
	t.Helper()
	small := image.NewRGBA(image.Rect(0, 0, 61, 37))
	for i := range 61 * 37 {
		small.Set(i%61, i/61, sunset{}.At(i%61*10, i/61*10))
	}
	var b bytes.Buffer
	if err := jpeg.Encode(&b, small, nil); err != nil {
		t.Fatal(err)
	}
	return b.Bytes()
}

func TestOnePictureHoweverItRuns(t *testing.T) {
	input := save(t, smallJPEG(t))
	_, want := reduced(t, 1, comm.Config{}, "-k", "7", input)
	if n := len(decode(t, want).Palette); n != 7 {
		t.Errorf("%d colours, want 7", n)
	}
	neighbours := "transport shm"
	if runtime.GOOS != "linux" {
		neighbours = "transport tcp"
	}
	for _, c := range []struct {
		ranks        int
		cfg          comm.Config
		device, says string
	}{
		{2, comm.Config{}, "", neighbours},
		{5, comm.Config{Transport: "tcp"}, "", "transport tcp"},
		{3, comm.Config{Offload: "device"}, "emu", "operator device"},
		{4, comm.Config{Transport: "tcp"}, "emu", "sums in emu:0 memory"},
	} {
		stdout, got := reduced(t, c.ranks, c.cfg, "-k", "7", "-device", c.device, input)
		if !bytes.Equal(got, want) {
			t.Errorf("%+v: not the picture that one rank writes", c)
		}
		if strings.Count(stdout, c.says) != 1 {
			t.Errorf("%+v: printed %q", c, stdout)
		}
	}
}

func TestColoursMoveToTheMeansOfTheirClusters(t *testing.T) {
	red := func(r uint8) color.NRGBA { return color.NRGBA{R: r, A: 255} }
	unseen := color.NRGBA{}
	for name, c := range map[string]struct {
		k        string
		in, want image.Image
	}{
		"two clusters":  {"2", strip(red(10), red(200), red(20), red(240), red(60)), strip(red(30), red(220), red(30), red(220), red(30))},
		"one colour":    {"1", strip(red(10), red(20)), strip(red(15), red(15))},
		"few colours":   {"256", strip(red(1), unseen, red(2), red(1)), strip(red(1), unseen, red(2), red(1))},
		"only one dot":  {"3", strip(red(9)), strip(red(9))},
		"hidden colour": {"2", strip(color.NRGBA{R: 255}, red(9), color.NRGBA{B: 255}), strip(unseen, red(9), unseen)},
	} {
		_, file := reduced(t, 3, comm.Config{}, "-k", c.k, save(t, encode(t, c.in)))
		got := decode(t, file)
		for x := range c.want.Bounds().Dx() {
			if g, w := colourAt(got, x), colourAt(c.want, x); g != w {
				t.Errorf("%s: pixel %d is %v, want %v", name, x, g, w)
			}
		}
	}
}

func TestDrawsItsOwnPicture(t *testing.T) {
	t.Chdir(t.TempDir())
	stdout, errs := runRanks(t, 2, comm.Config{}, "-k", "4", "-rounds", "2")
	file, err := os.ReadFile("kmeans.png")
	if err != nil {
		t.Fatal(err, errs)
	}
	if got := decode(t, file); got.Rect != (sunset{}).Bounds() || len(got.Palette) != 4 || !strings.Contains(stdout, "rounds: 2,") {
		t.Errorf("wrote %v in %d colours, and printed %q", got.Rect, len(got.Palette), stdout)
	}
}

// vast returns a PNG whose header claims a picture of 100,000 pixels each way.
func vast(t *testing.T) []byte {
	const header, width, height, checksum = 12, 16, 20, 29
	file := encode(t, strip(color.NRGBA{}))
	binary.BigEndian.PutUint32(file[width:], 100_000)
	binary.BigEndian.PutUint32(file[height:], 100_000)
	binary.BigEndian.PutUint32(file[checksum:], crc32.ChecksumIEEE(file[header:checksum]))
	return file
}

func TestOneRankReportsBadInput(t *testing.T) {
	t.Chdir(t.TempDir())
	good := smallJPEG(t)
	for want, args := range map[string][]string{
		"-k is 0: want 1 to 256":    {"-k", "0"},
		"-k is 257":                 {"-k", "257"},
		`invalid value "many"`:      {"-k", "many"},
		"-rounds is 0":              {"-rounds", "0"},
		"want cuda, opencl or emu":  {"-device", "tpu"},
		"give flags first":          {"a.png", "-k", "3"},
		"absent.png: no such file":  {"absent.png"},
		"is not a regular file":     {"."},
		"is not a PNG or JPEG":      {save(t, []byte("some text"))},
		"reading ":                  {save(t, good[:len(good)-100])},
		"is 100000x100000":          {save(t, vast(t))},
		"absent/out.png: no such f": {"-o", "absent/out.png", save(t, good)},
	} {
		stdout, errs := runRanks(t, 2, comm.Config{}, args...)
		if errs[0] == nil || !strings.Contains(errs[0].Error(), want) || errs[1] != nil || stdout != "" {
			t.Errorf("%q: errors %v and output %q, want %q from rank 0 alone", args, errs, stdout, want)
		}
	}
	if left, _ := os.ReadDir("."); len(left) > 0 {
		t.Errorf("wrote %v", left)
	}
}

func TestHelp(t *testing.T) {
	stdout, errs := runRanks(t, 2, comm.Config{}, "-h")
	if strings.Count(stdout, "Usage:") != 1 || errs[0] != nil || errs[1] != nil {
		t.Errorf("printed %q, with errors %v", stdout, errs)
	}
}
