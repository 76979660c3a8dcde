package bootstrap

import (
	"bytes"
	"errors"
	"testing"
)

// Only the header is there, so reading on would give a different error.
func TestLimitsApplyToTheHeader(t *testing.T) {
	for _, header := range [][]byte{
		{byte(kindRecord), 0, 0, 0x10, 1},
		{byte(kindRecords), 0xff, 0xff, 0xff, 0xff},
		{byte(kindAbort), 0, 0, 0, 7},
		{byte(kindLeft), 0, 0, 0, 9},
		{byte(kindRelay), 0, 0, 8, 1},
		{byte(kindFetch), 0, 0, 8, 1},
		{byte(kindMissing), 0, 0, 0, 3},
		{byte(kindRound), 0, 0, 0, 9},
		{byte(kindAsk), 0, 0, 0, 2},
		{byte(kindAnswer), 0, 0, 0, 0},
		{byte(kindAnswer), 0, 2, 0, 2},
		{byte(kindWelcome), 0, 0, 0, 2},
		{0xee, 0, 0, 0, 1},
	} {
		for _, allowed := range []limits{fromRank, fromChild, fromHub(4)} {
			if _, err := readMessage(bytes.NewReader(header), allowed); !errors.Is(err, errProtocol) {
				t.Errorf("%x: got %v", header, err)
			}
		}
	}
}

func FuzzMessages(f *testing.F) {
	f.Add(numberMessage(kindAbort, -3).encode())
	f.Add(packRecords([][]byte{nil, []byte("x")}).encode())
	f.Add(packRecords([][]byte{[]byte("only one")}).encode())
	f.Add(packRecords([][]byte{nil, nil, nil}).encode())
	f.Add(message{kindRecords, []byte{0, 0, 0xff, 0xff}}.encode())
	f.Add(message{kindMissing, []byte{0, 2}}.encode())
	f.Add(message{kindFetch, []byte("gompi,1")}.encode())
	f.Add(message{kindWelcome, []byte{1}}.encode())
	f.Add(message{kindAsk, []byte{byte(Metrics)}}.encode())
	f.Add(message{kindAnswer, []byte("\x00in Init")}.encode())
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, allowed := range []limits{fromRank, fromChild, fromHub(2)} {
			m, err := readMessage(bytes.NewReader(input), allowed)
			if err != nil {
				continue
			}
			if !bytes.HasPrefix(input, m.encode()) {
				t.Errorf("read %v", m)
			}
			if records, err := unpackRecords(m.body, 2); err == nil && !bytes.Equal(packRecords(records).body, m.body) {
				t.Errorf("unpacked %q", records)
			}
		}
	})
}
