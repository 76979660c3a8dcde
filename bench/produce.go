package bench

import (
	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
)

// produced returns the byte that the produce step writes. The peers write 0x3c too, which
// gives a normal number in every float type. A bool cannot hold that value.
func produced(k *fold.Kernel) byte {
	if k.Type.Kind == fold.Bool {
		return 1
	}
	return 0x3c
}

// A producer overwrites a source. It is set up in advance, so that it adds as little as
// possible to a timed loop.
type producer struct {
	onHost []byte
	other  offload.View // on a device, or a list
	with   byte
}

func (c call) producer() *producer {
	if c.src.OnDevice() || c.src.IsList() {
		return &producer{other: c.src, with: c.with}
	}
	return &producer{onHost: c.src.Bytes(), with: c.with}
}

func (p *producer) produce() error {
	if p.other.Size() > 0 {
		return eachPart(p.other, func(part offload.View) error { return overwrite(part, p.with) })
	}
	memset(p.onHost, p.with)
	return nil
}

func eachPart(v offload.View, do func(offload.View) error) error {
	for _, part := range v.Parts() {
		if err := do(part); err != nil {
			return err
		}
	}
	return nil
}

// overwrite sets every byte of v, with the host or the device according to where v is, and
// waits until that is done.
func overwrite(v offload.View, b byte) error {
	switch {
	case !v.OnDevice():
		memset(v.Bytes(), b)
		return nil
	case v.Size()%4 == 0: // by words, as the peers do
		return accel.Fill(bufferOf[uint32](v), uint32(b)*0x01010101)
	default:
		return accel.Fill(bufferOf[byte](v), b)
	}
}

// overwriteAsync queues an overwrite.
func overwriteAsync(s *accel.Stream, v offload.View, b byte) error {
	if v.Size()%4 == 0 {
		return accel.FillAsync(s, bufferOf[uint32](v), uint32(b)*0x01010101)
	}
	return accel.FillAsync(s, bufferOf[byte](v), b)
}

// memsetByBlocks fills s in portable Go. It copies blocks of 64 bytes, because the compiler
// turns a loop over bytes into wide stores only when it writes zeros.
func memsetByBlocks(s []byte, b byte) {
	type block = [64]byte
	head := s[:min(len(s), len(block{}))]
	for i := range head {
		head[i] = b
	}
	if len(s) == len(head) {
		return
	}
	pattern := block(head)
	for rest := s; len(rest) >= len(pattern); rest = rest[len(pattern):] {
		*(*block)(rest) = pattern
	}
	*(*block)(s[len(s)-len(pattern):]) = pattern
}
