// Command keepsm90 copies a CUDA library from standard input to standard output, with zeros for all its device code but
// sm_90's, so that it compresses well.
package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"log"
	"os"
)

// A fat binary has a header that starts with fatMagic and ends with the size of its entries. An entry has its kind at
// offset 0, the size of its header at 4, the size of its code at 8 and its architecture at 28.
const (
	fatMagic         = "\x50\xed\x55\xba\x01\x00\x10\x00"
	fatHeader        = 16
	leastHeader      = 32
	machineCode      = 2
	keptArchitecture = 90
)

var errMalformed = errors.New("the library has a malformed fat binary")

func main() {
	image, err := io.ReadAll(os.Stdin)
	if err == nil {
		err = clearOtherCode(image)
	}
	if err == nil {
		_, err = os.Stdout.Write(image)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func clearOtherCode(image []byte) error {
	le := binary.LittleEndian
	for {
		at := bytes.Index(image, []byte(fatMagic))
		if at < 0 {
			return nil
		}
		fat := image[at:]
		if len(fat) < fatHeader || le.Uint64(fat[8:]) > uint64(len(fat)-fatHeader) {
			return errMalformed
		}
		end := fatHeader + le.Uint64(fat[8:])
		for entries := fat[fatHeader:end]; len(entries) > 0; {
			if len(entries) < leastHeader {
				return errMalformed
			}
			header, size, left := uint64(le.Uint32(entries[4:])), le.Uint64(entries[8:]), uint64(len(entries))
			if header < leastHeader || header > left || size > left-header {
				return errMalformed
			}
			if le.Uint16(entries) != machineCode || le.Uint32(entries[28:]) != keptArchitecture {
				clear(entries[header : header+size])
			}
			entries = entries[header+size:]
		}
		image = fat[end:]
	}
}
