package bench

import (
	"flag"
	"fmt"
	"slices"
	"strings"
)

// A hint answers a flag of nccl-tests or of the OSU benchmarks that a command lacks.
type hint struct {
	names  []string
	needs  string // the hint applies to the commands that have this flag
	advice string
}

var hints = []hint{
	{[]string{"b", "minbytes", "e", "maxbytes", "f", "stepfactor", "i", "stepbytes", "m", "message-size", "sizes"}, "min", "give -min and -max"},
	{[]string{"m", "message-size"}, "sizes", "for OSU's -m MIN:MAX, give -sizes MIN:MAX"},
	{[]string{"m", "agg_iters"}, "buffers", "the nearest to nccl-tests' aggregated operations is -buffers"},
	{[]string{"g", "ngpus", "t", "nthreads"}, "memory", "a rank has one GPU: give -n RANKS -memory device -device cuda:rank"},
	{[]string{"t", "nthreads"}, "goroutines", "for ranks in one process, add -goroutines"},
	{[]string{"d", "datatype"}, "type", "give -type, such as -type float32"},
	{[]string{"o"}, "op", "give -op"},
	{[]string{"iters", "w", "warmup_iters", "N", "run_cycles"}, "batch", "the number of calls follows from -batch, and -n is the number of ranks"},
	{[]string{"c", "check"}, "batch", "one call of each size is always checked"},
	{[]string{"a", "average"}, "transport", "a time is always that of the slowest rank"},
	{[]string{"r", "root"}, "form", "the root is always rank 0"},
	{[]string{"z", "blocking"}, "form", "give -form blocking, or -form enqueue to queue the calls on a stream"},
	{[]string{"G", "cudagraph"}, "form", "give -form graph"},
	{[]string{"R", "local_register"}, "form", "the nearest to registered buffers is -form bound"},
	{[]string{"J", "output_file"}, "format", "give -format json, and redirect standard output"},
}

// adaptArguments returns the arguments for f.Parse, in which -b8 has become -b=8. It fails at a flag
// that f lacks if there is a hint for it, and leaves all other errors to f.Parse.
func adaptArguments(f *flag.FlagSet, args []string) ([]string, error) {
	args = slices.Clone(args)
	for i := 0; i < len(args) && strings.HasPrefix(args[i], "-"); i++ {
		name, _, hasValue := strings.Cut(strings.TrimPrefix(args[i][1:], "-"), "=")
		if defined := f.Lookup(name); defined != nil {
			if _, isSwitch := defined.Value.(interface{ IsBoolFlag() bool }); !isSwitch && !hasValue {
				i++
			}
			continue
		}
		name, value := splitAttached(name)
		// -n20 is left out, because it would start 20 ranks where nccl-tests makes 20 calls.
		if name == "n" || hasValue || f.Lookup(name) == nil {
			return args, explainFlag(f, name)
		}
		args[i] = "-" + name + "=" + value
	}
	return args, nil
}

// explainFlag returns an error with the hints for a flag that f lacks, or nil if there are none.
func explainFlag(f *flag.FlagSet, name string) error {
	var advice []string
	for _, h := range hints {
		if slices.Contains(h.names, name) && f.Lookup(h.needs) != nil && f.Lookup(name) == nil {
			advice = append(advice, h.advice)
		}
	}
	if advice == nil {
		return nil
	}
	return fmt.Errorf("flag provided but not defined: -%s: %s", name, strings.Join(advice, "; "))
}
