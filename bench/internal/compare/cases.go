package compare

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// These are the words that may follow a case's path, besides a number and the operations.
const (
	produce = "produce"
	inPlace = "inplace"
	shared  = "shared"
	all     = "all"
)

const maxRanks = 4096

// A cell is one operation at one size.
type cell struct {
	operation string
	bytes     int    // the size in the results
	printed   int    // the size that the programs print, such as that of one block
	form      string // how gompi makes the call that counts, or empty for the plain call
	beside    string // another form, whose time is only reported, or empty
}

// A plan is a case with its cells and its programs.
type plan struct {
	Options
	text, path string
	ranks      int
	words      []string

	// turns are the cells. In a round, all libraries time one turn before any begins the next.
	turns    [][]cell
	leftOut  []failure
	warmUp   bool // an untimed round comes first
	oursEach bool // gompibench needs a launch for each operation

	// ours returns the arguments with which gompibench times some cells in one form.
	ours func(form string, cells []cell) []string

	// The peers run the C program of this name. If there are methods, each peer competes once with each.
	peers   []peer
	program string
	methods []string
	theirs  func(method string, cells []cell) []string
	byWall  bool // the program prints nothing, and its figure is the time from launch to exit
}

// A kind is what the cases that start with one path have in common.
type kind struct {
	path  string
	words []string
	ranks int  // the default
	fixed bool // there is no other number of ranks
	sizes []int
	// fill sets the cells and the programs of a plan that has its words and sizes.
	fill func(*plan) error
}

var kinds = []kind{
	{"shm", slices.Concat([]string{produce, inPlace, shared, all}, operations), 2, false, collectiveSizes, (*plan).fillCollectives},
	{"tcp", slices.Concat([]string{produce, inPlace, shared, all}, operations), 2, false, collectiveSizes, (*plan).fillCollectives},
	{"cuda", slices.Concat([]string{produce, inPlace, all}, operations), 2, false, collectiveSizes, (*plan).fillCollectives},
	{"stream", slices.Concat([]string{produce, inPlace}, seven), 2, false, collectiveSizes, (*plan).fillCollectives},
	{"graph", slices.Concat([]string{produce, inPlace}, seven), 2, false, collectiveSizes, (*plan).fillCollectives},
	{"local", slices.Concat(foldTypes, foldOperators), 1, true, foldSizes, (*plan).fillFolds},
	{"halo", []string{produce}, 2, true, haloSizes, (*plan).fillHalos},
	{"startup", nil, 16, false, nil, (*plan).fillStartup},
}

func parseCase(text string, o Options) (plan, error) {
	words := strings.Split(text, ",")
	i := slices.IndexFunc(kinds, func(k kind) bool { return k.path == words[0] })
	if i < 0 {
		var paths []string
		for _, k := range kinds {
			paths = append(paths, k.path)
		}
		return plan{}, fmt.Errorf("it must start with one of %s", strings.Join(paths, ", "))
	}
	k := kinds[i]
	p := plan{Options: o, text: text, path: k.path, methods: []string{""}}
	for _, word := range words[1:] {
		n, err := strconv.Atoi(word)
		switch {
		case slices.Contains(k.words, word):
			p.words = append(p.words, word)
		case err != nil || k.fixed:
			return p, fmt.Errorf("%q is not one of the words that %s takes: %s", word, k.path, k.usage())
		case p.ranks != 0 || n < 2 || n > maxRanks:
			return p, fmt.Errorf("want one number of ranks, from 2 to %d", maxRanks)
		default:
			p.ranks = n
		}
	}
	p.ranks = cmp.Or(p.ranks, k.ranks)
	if p.Sizes == nil {
		p.Sizes = k.sizes
	}
	p.Timeout = cmp.Or(p.Timeout, p.defaultTimeout())
	if err := k.fill(&p); err != nil {
		return p, err
	}
	if p.turns == nil {
		return p, errors.New(p.leftOut[0].Reason)
	}
	return p, nil
}

func (k kind) usage() string {
	if k.fixed {
		return strings.Join(k.words, ", ")
	}
	return strings.Join(append([]string{"a number of ranks"}, k.words...), ", ")
}

func (p *plan) has(word string) bool { return slices.Contains(p.words, word) }

// named returns those of some words that the case has, or else the default ones.
func (p *plan) named(words, standard []string) []string {
	found := slices.DeleteFunc(slices.Clone(words), func(word string) bool { return !p.has(word) })
	if len(found) == 0 {
		return standard
	}
	return found
}

func (p *plan) onStream() bool { return p.path == "stream" || p.path == "graph" }
func (p *plan) onGPU() bool    { return p.path == "cuda" || p.onStream() }

// defaultTimeout is longer on a GPU, where libraries connect and load kernels in their first call.
func (p *plan) defaultTimeout() time.Duration {
	if p.onGPU() {
		return 30 * time.Second
	}
	return 10 * time.Second
}

// byOperation splits cells wherever the operation changes.
func byOperation(cells []cell) (groups [][]cell) {
	for i, c := range cells {
		if i == 0 || c.operation != cells[i-1].operation {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], c)
	}
	return groups
}

// printedSizes returns the different sizes that a program must print for some cells, in ascending order.
func printedSizes(cells []cell) (texts []string) {
	var sizes []int
	for _, c := range cells {
		sizes = append(sizes, c.printed)
	}
	slices.Sort(sizes)
	for _, size := range slices.Compact(sizes) {
		texts = append(texts, strconv.Itoa(size))
	}
	return texts
}

func (p *plan) batchSeconds() string { return fmt.Sprint(p.Batch.Seconds()) }
