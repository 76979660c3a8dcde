package main

import (
	"encoding/binary"
	"errors"
	"testing"
)

// library returns a fat binary with machine code for sm_80, machine code for sm_90 and PTX for sm_90, amid other bytes.
func library(code [3]string) []byte {
	var entries []byte
	for i, e := range [...]struct{ kind, architecture byte }{{machineCode, 80}, {machineCode, 90}, {1, 90}} {
		header := [leastHeader]byte{0: e.kind, 4: leastHeader, 8: byte(len(code[i])), 28: e.architecture}
		entries = append(append(entries, header[:]...), code[i]...)
	}
	image := binary.LittleEndian.AppendUint64([]byte("before"+fatMagic), uint64(len(entries)))
	return append(append(image, entries...), "after"...)
}

func TestOnlyMachineCodeForSM90IsKept(t *testing.T) {
	image, want := library([3]string{"aa", "bb", "cc"}), library([3]string{"\x00\x00", "bb", "\x00\x00"})
	if err := clearOtherCode(image); err != nil || string(image) != string(want) {
		t.Errorf("got the error %v and %q", err, image)
	}
	if err := clearOtherCode(image[:40]); !errors.Is(err, errMalformed) {
		t.Errorf("a truncated library gives %v", err)
	}
}
