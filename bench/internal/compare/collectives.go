package compare

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gompirun/gompi/bench/internal/figures"
)

var (
	// seven are the operations of a case that names none.
	seven = []string{"allreduce", "reduce", "reducescatter", "bcast", "allgather", "alltoall", "sendrecv"}
	// The scans come late, because a peer is most likely to fail in them and then has to start again.
	operations = slices.Concat(seven, []string{"gather", "scatter", "scan", "exscan", "pingpong"})
	// inBlocks are the operations whose larger buffer has a block for each rank.
	inBlocks = []string{"reducescatter", "allgather", "alltoall", "gather", "scatter"}

	collectiveSizes = []int{64, 16 << 10, 256 << 10, 4 << 20, 32 << 20}
)

const (
	float32Size = 4
	// The C programs count elements in an int, and take a limited number of cells.
	maxBytes, maxSizes = 4 << 30, 64
	// Up to this size, gompi's plain Bcast and Reduce of host memory wait for all ranks, which the peers' do not.
	maxSynchronising = 16 << 10
)

// fillCollectives plans collectives and messages of float32.
func (p *plan) fillCollectives() error {
	if len(p.Sizes) > maxSizes {
		return fmt.Errorf("want at most %d sizes", maxSizes)
	}
	if p.has("pingpong") && p.ranks != 2 {
		return errors.New("pingpong takes 2 ranks")
	}
	if p.has(all) {
		p.words = append(p.words, operations[:len(operations)-1]...)
	}
	var cells []cell
	for _, operation := range p.named(operations, seven) {
		if reason := p.whyNot(operation); reason != "" {
			p.leftOut = append(p.leftOut, failure{head: p.head(operation), LeftOut: true, Reason: reason})
			continue
		}
		for _, size := range p.Sizes {
			c, err := p.collectiveCell(operation, size)
			if err != nil {
				return err
			}
			cells = append(cells, c)
		}
	}
	p.turns = byOperation(cells)
	if p.onGPU() && cells != nil { // a process that uses CUDA takes seconds to start
		p.turns = [][]cell{cells}
	}
	p.ours, p.oursEach = p.ourCollective, true
	p.peers, p.program, p.theirs = peersByPath[p.path], "mpi_reduce_bench", p.theirCollectives
	if p.onStream() {
		p.program = "nccl_bench"
	}
	return nil
}

// whyNot returns the reason for which the case cannot have an operation, if there is one.
func (p *plan) whyNot(operation string) string {
	switch {
	case p.has(inPlace) && (operation == "sendrecv" || operation == "pingpong"):
		return "messages are not in place"
	case p.has(inPlace) && operation == "alltoall" && p.onStream():
		return "NCCL has no alltoall in place"
	case operation == "sendrecv" && p.path == "graph":
		return "gompi's messages cannot be captured in a graph"
	}
	return ""
}

func (p *plan) collectiveCell(operation string, size int) (cell, error) {
	blocks := 1
	if slices.Contains(inBlocks, operation) {
		blocks = p.ranks
	}
	c := cell{operation: operation, bytes: size, printed: size / blocks / float32Size * float32Size}
	switch {
	case size%float32Size != 0 || size > maxBytes:
		return c, fmt.Errorf("%s is not a multiple of %d bytes up to %s", figures.Size(size), float32Size, figures.Size(maxBytes))
	case c.printed == 0:
		return c, fmt.Errorf("%s of %s has no element for each of %d ranks: give larger -sizes", operation, figures.Size(size), p.ranks)
	case p.path == "graph":
		c.form = "graph"
	case p.path == "stream" && operation == "sendrecv":
		c.form = "enqueue"
	case p.path == "stream":
		c.form = "bound"
	case !p.onGPU() && size <= maxSynchronising && (operation == "bcast" || operation == "reduce"):
		c.form, c.beside = "run", plainForm
	}
	return c, nil
}

func (p *plan) ourCollective(form string, cells []cell) []string {
	operation, transport, memory := cells[0].operation, "shm", "host"
	if p.path == "tcp" {
		transport = "tcp"
	}
	if p.onGPU() {
		memory = "device"
	} else if p.has(shared) {
		memory = shared
	}
	args := []string{
		operation, "-n", strconv.Itoa(p.ranks), "-bind-to", p.BindTo, "-transport", transport, "-memory", memory,
		"-sizes", strings.Join(printedSizes(cells), ","), "-batch", p.Batch.String(),
	}
	if form != plainForm {
		args = append(args, "-form", form)
	}
	if p.has(produce) {
		args = append(args, "-produce")
	}
	if p.has(inPlace) && operation != "bcast" { // a broadcast has one buffer anyway
		args = append(args, "-inplace")
	}
	return args
}

func (p *plan) theirCollectives(_ string, cells []cell) []string {
	args := append(p.named([]string{produce, inPlace}, nil), "batch="+p.batchSeconds())
	if p.path == "cuda" || p.path == "graph" {
		args = append(args, p.path)
	}
	for _, group := range byOperation(cells) {
		args = slices.Concat(args, []string{group[0].operation}, printedSizes(group))
	}
	return args
}

// plainForm is gompibench's name for the form of an ordinary call.
const plainForm = "blocking"

// counted returns the form that gives the cell's ratio.
func (c cell) counted() string { return cmp.Or(c.form, plainForm) }
