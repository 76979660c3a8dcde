package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
)

// A checkpoint is a header and then the cells of the whole cube, row-major and little-endian. It does not
// depend on the ranks that have written it. Each rank reads and writes its own rows.
type header struct {
	Magic      [8]byte
	Side, Step uint32
}

const (
	magic      = "heat v1\n"
	headerSize = 16
	// partial ends the name of a checkpoint until it is whole, so that a failure leaves the previous one alone.
	partial = ".partial"
)

func offsetOf(cell int) int64 { return headerSize + 8*int64(cell) }

func (b *block) fileSize() int64 { return offsetOf(b.side * b.side * b.side) }

// writePart writes the block's part of a checkpoint. Once all ranks have, one calls commitCheckpoint.
func (b *block) writePart(path string) error {
	f, err := os.OpenFile(path+partial, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	err = errors.Join(f.Truncate(b.fileSize()), binary.Write(f, binary.LittleEndian, header{[8]byte([]byte(magic)), uint32(b.side), uint32(b.step)}))
	for first, row := range b.rows() {
		if err == nil {
			err = binary.Write(io.NewOffsetWriter(f, offsetOf(first)), binary.LittleEndian, row)
		}
	}
	return errors.Join(err, f.Sync(), f.Close())
}

func commitCheckpoint(path string) error { return os.Rename(path+partial, path) }

// load sets the block to its part of a checkpoint.
func (b *block) load(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	var h header
	if err := binary.Read(f, binary.LittleEndian, &h); err != nil || string(h.Magic[:]) != magic {
		return fmt.Errorf("%s is not a checkpoint of this program", path)
	}
	if int(h.Side) != b.side {
		return fmt.Errorf("%s has a cube of another size: give -side %d", path, h.Side)
	}
	b.step = int(h.Step)
	for first, row := range b.rows() {
		if err := binary.Read(io.NewSectionReader(f, offsetOf(first), 8*int64(len(row))), binary.LittleEndian, row); err != nil {
			return fmt.Errorf("%s is incomplete: %w", path, err)
		}
	}
	return nil
}
