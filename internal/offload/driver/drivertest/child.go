package drivertest

import (
	"encoding/gob"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/gompirun/gompi/internal/offload/driver"
)

const (
	childVariable = "GOMPI_DRIVERTEST_CHILD"
	// replyFD carries the child's replies, since drivers and tools may write to its output.
	replyFD = 3
)

// What the parent asks of the child.
const (
	importMemory = iota + 1 // and keep it
	doubleAll               // give the checksum of each import, and then double it in place
	releaseOldest
	releaseAll
)

type request struct {
	Action int
	Device int
	Handle driver.Handle
	Size   int
}

type reply struct {
	UUID        driver.UUID
	Checksums   []uint32
	Error       string
	Unsupported bool
}

// An importer is one device in the child.
type importer struct {
	device driver.Device
	stream driver.Stream
	blocks []driver.Allocation
}

// serve answers requests until there are no more.
func serve(open func(index int) (driver.Device, error), in io.Reader, out io.Writer) (err error) {
	importers := map[int]*importer{}
	defer func() {
		for _, im := range importers {
			err = errors.Join(err, im.releaseAll(), im.stream.Close(), im.device.Close())
		}
	}()
	requests, replies := gob.NewDecoder(in), gob.NewEncoder(out)
	for {
		var req request
		if err := requests.Decode(&req); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		im := importers[req.Device]
		if im == nil {
			im = &importer{}
			if im.device, err = open(req.Device); err != nil {
				return err
			}
			if im.stream, err = im.device.NewStream(); err != nil {
				return err
			}
			importers[req.Device] = im
		}
		if err := replies.Encode(im.answer(req)); err != nil {
			return err
		}
	}
}

func (im *importer) answer(req request) reply {
	rep := reply{UUID: im.device.Info().UUID}
	var err error
	switch req.Action {
	case importMemory:
		err = im.importMemory(req.Handle, req.Size)
	case doubleAll:
		rep.Checksums, err = im.doubleAll()
	case releaseOldest:
		err = im.device.Release(im.blocks[0])
		im.blocks = im.blocks[1:]
	case releaseAll:
		err = im.releaseAll()
	}
	if err != nil {
		rep.Error, rep.Unsupported = err.Error(), errors.Is(err, driver.ErrUnsupported)
	}
	return rep
}

func (im *importer) importMemory(h driver.Handle, size int) error {
	b, err := im.device.Import(h, size)
	if err != nil {
		return err
	}
	im.blocks = append(im.blocks, b)
	if b.Addr == 0 || b.Host != nil || b.Size != size || b.Kind != driver.DeviceMemory || b.Origin != driver.Imported {
		return fmt.Errorf("importing %d bytes gives %+v", size, b)
	}
	return nil
}

func (im *importer) doubleAll() (checksums []uint32, err error) {
	for _, b := range im.blocks {
		data := make([]byte, b.Size)
		if err := checkLookup(im.device, b); err != nil {
			return nil, err
		}
		if err := errors.Join(im.stream.Download(data, b.Addr), double(im.stream, b.Addr, b.Addr, b.Size)); err != nil {
			return nil, err
		}
		checksums = append(checksums, crc32.ChecksumIEEE(data))
	}
	return checksums, poll(im.stream.Done)
}

func (im *importer) releaseAll() (err error) {
	for _, b := range im.blocks {
		err = errors.Join(err, im.device.Release(b))
	}
	im.blocks = nil
	return err
}
