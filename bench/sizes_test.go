package bench

import (
	"slices"
	"strings"
	"testing"
)

func TestTheSizesOfACommandLine(t *testing.T) {
	const k, m = 1 << 10, 1 << 20
	for line, want := range map[string][]int{
		"allreduce -sizes 2:16":                                  {4, 8, 16},
		"allreduce -sizes 9,4,8,1 -type int32,int8":              {8, 4, 9, 4, 8, 1},
		"pingpong -sizes 1:8 -type float64":                      {8},
		"local -on none -sizes 2:16":                             {4, 8, 16},
		"model -path local -placement host -min 1 -max 17":       {4, 16},
		"allreduce -b 8 -e 64 -f 2":                              {8, 16, 32, 64},
		"allreduce -b 8 -e 100 -f 4 -i 8":                        {8, 32},
		"allreduce -inplace -b8 -e.5K -f8":                       {8, 64, 512},
		"allreduce --minbytes 1k --maxbytes=3K --stepbytes 1k":   {k, 2 * k, 3 * k},
		"allreduce --minbytes 1.5M --maxbytes 4M --stepfactor 1": {3 * m / 2, 5 * m / 2, 7 * m / 2},
		"allreduce -f 2":                                         {32 * m},
		"allreduce -b 31M":                                       {31 * m, 32 * m},
		"allreduce -cpuprofile -b8 -sizes 4":                     {4},
		"sendrecv -b 1 -e 8 -f 2":                                {4, 8},
		"local -on none -b 8 -e 16 -i 3":                         {8, 12},
		"bcast -n 4 -b 1M -e 1M":                                 {m},
		"allgather -n 4 -b 1M -e 1M":                             {m / 4},
		"allgather -n 4 -sizes 1M":                               {m},
		"reducescatter -n 3 -b 8 -e 64 -f 2":                     {4, 8, 20},
	} {
		b, rows, err := parse(&options{args: strings.Fields(line)}, nil)
		var got []int
		var cases []sweepCase
		switch b := b.(type) {
		case *collectiveBench:
			cases = b.cases
		case *messageBench:
			cases = b.cases
		case *modelBench:
			got = b.sizes
		case *localBench:
			for _, c := range b.cases {
				got = append(got, c.bytes)
			}
		}
		for _, c := range cases {
			got = append(got, c.bytes)
		}
		if err != nil || !slices.Equal(got, want) || rows != len(want) {
			t.Errorf("%s: got %d rows of %v, %v, want %v", line, rows, got, err, want)
		}
	}
}

func TestTheFlagsOfNCCLTestsReachTheRows(t *testing.T) {
	for line, want := range map[string][]int{
		"alltoall -transport tcp -batch 1ns -b4 -e 32 -f 2":   {4, 8, 16},
		"simulate -collective allgather -n 16,32 -b 1K -e 1K": {64, 32},
		"simulate -n 16 -sizes 8,8":                           {8},
	} {
		var got []int
		for _, r := range linesOf[struct{ Bytes int }](t, succeed(t, line+" -format json"), `"bytes"`) {
			got = append(got, r.Bytes)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got rows of %v, want %v", line, got, want)
		}
	}
}

func TestFlagsOfOtherBenchmarksAreExplained(t *testing.T) {
	for line, want := range map[string]string{
		"allreduce -b 8 -e 128M -f 2 -g 8": "not defined: -g: a rank has one GPU: give -n RANKS",
		"allreduce -produce -g1":           "not defined: -g: a rank has one GPU",
		"allreduce --datatype=half":        "give -type",
		"reduce -o max":                    "give -op",
		"bcast -o max":                     "not defined: -o (see",
		"allreduce -w 5":                   "follows from -batch",
		"allreduce -G 1":                   "-form graph",
		"pingpong -m 8:1M":                 "give -sizes MIN:MAX (see",
		"model -b 8":                       "give -min and -max",
		"barrier -b 8":                     "not defined: -b (see",
		"allreduce -n20":                   "not defined: -n20",
		"allreduce -b8=9":                  "not defined: -b8",
		"allreduce -sizes 8 -f 2":          "-sizes goes with none of",
		"allreduce -e 1M":                  "-e is 1 MiB, which is below -b, 32 MiB",
		"local -b 1 -e 16G -i 1":           "over 65536 sizes",
		"simulate -b 1G":                   "below -b",
		"allreduce -b 0":                   "not a size from 1 to 16 GiB",
		"allreduce -e 16.5G":               "not a size",
		"allreduce -e nan":                 "not a size",
		"allreduce -f 1.5":                 "want a whole number from 1",
		"allreduce -b":                     "needs an argument",
		"allreduce -":                      "unexpected argument",
	} {
		expectUsageError(t, line, want)
	}
}
