package bench

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gompirun/gompi/internal/fold"
)

const (
	formatTable = "table"
	formatJSON  = "json"
)

// options holds the options of every command.
type options struct {
	args    []string // the whole command line, for the ranks that this process starts
	format  string
	kinds   []fold.Kind
	codes   []fold.Code
	profile string
}

func (c *options) declare(f *flag.FlagSet) {
	single(f, &c.format, "format", formatTable, "`table`, or json for one JSON object a line", oneOf(formatTable, formatJSON))
	f.StringVar(&c.profile, "cpuprofile", "", "write CPU profiles to files whose names start with `prefix`")
}

func (c *options) declareTypes(f *flag.FlagSet) {
	list(f, &c.kinds, "type", "float32", "a `list` of element types, or all; model takes one", namesOrAll(allKinds()))
}

func (c *options) declareOps(f *flag.FlagSet) {
	list(f, &c.codes, "op", "sum", "a `list` of operators, or all; model takes one", namesOrAll(allCodes()))
}

// kernels returns a kernel for each requested pair of type and operator that exists. For a
// command that takes no operator, it returns an arbitrary kernel of each type.
func (c *options) kernels() ([]*fold.Kernel, error) {
	var kernels []*fold.Kernel
	var missing error
	for _, kind := range c.kinds {
		if c.codes == nil {
			all := fold.Builtins()
			kernels = append(kernels, all[slices.IndexFunc(all, func(k *fold.Kernel) bool { return k.Type.Kind == kind })])
		}
		for _, code := range c.codes {
			if k, err := fold.Lookup(kind, code); err == nil {
				kernels = append(kernels, k)
			} else if missing == nil {
				missing = err
			}
		}
	}
	if len(kernels) == 0 {
		return nil, missing
	}
	return kernels, nil
}

// funcValue is a flag.Value that passes its text to a function.
type funcValue struct {
	text string
	set  func(string) error
}

func (p *funcValue) String() string { return p.text }

func (p *funcValue) Set(text string) error {
	p.text = text
	return p.set(text)
}

// single declares a flag of one value. An empty default leaves *dst as it is.
func single[T any](f *flag.FlagSet, dst *T, name, standard, usage string, parse func(string) (T, error)) {
	p := &funcValue{set: func(text string) (err error) {
		*dst, err = parse(strings.ToLower(strings.TrimSpace(text)))
		return err
	}}
	if standard != "" {
		if err := p.Set(standard); err != nil {
			panic(fmt.Sprintf("bench: the default of -%s: %v", name, err))
		}
	}
	f.Var(p, name, usage)
}

// list declares a flag that takes items separated by commas. One item may give several values.
func list[T any](f *flag.FlagSet, dst *[]T, name, standard, usage string, parse func(string) ([]T, error)) {
	single(f, dst, name, standard, usage, func(text string) (all []T, _ error) {
		for item := range strings.SplitSeq(text, ",") {
			values, err := parse(strings.TrimSpace(item))
			if err != nil {
				return nil, err
			}
			all = append(all, values...)
		}
		return all, nil
	})
}

// each adapts a parser of one value for use with list.
func each[T any](parse func(string) (T, error)) func(string) ([]T, error) {
	return func(text string) ([]T, error) {
		v, err := parse(text)
		return []T{v}, err
	}
}

// nameOf returns the name that flags and rows use for a value.
func nameOf[T any](v T) string { return strings.ToLower(fmt.Sprint(v)) }

// oneOf parses the name of one of the values.
func oneOf[T any](values ...T) func(string) (T, error) {
	return func(text string) (v T, _ error) {
		names := make([]string, len(values))
		for i := range values {
			names[i] = nameOf(values[i])
		}
		if i := slices.Index(names, text); i >= 0 {
			return values[i], nil
		}
		return v, fmt.Errorf("%q is not one of %s", text, strings.Join(names, ", "))
	}
}

func namesOrAll[T any](values []T) func(string) ([]T, error) {
	return func(text string) ([]T, error) {
		if text == "all" {
			return values, nil
		}
		return each(oneOf(values...))(text)
	}
}

func wholeNumber(lo, hi int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < lo || n > hi {
			return 0, fmt.Errorf("want a whole number from %d to %d", lo, hi)
		}
		return n, nil
	}
}

func parseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if err != nil || d <= 0 {
		return 0, errors.New("want a time above zero, such as 30ms")
	}
	return d, nil
}
