package bootstrap

import (
	"bytes"
	"errors"
	"testing"

	"github.com/gompirun/gompi/internal/wire"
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
		{byte(kindQuery), 0, 0, 0, 2},
		{byte(kindAnswer), 0, 0, 0, 0},
		{byte(kindAnswer), 0, 2, 0, 2},
		{byte(kindWelcome), 0, 0, 0, 2},
		{0xee, 0, 0, 0, 1},
	} {
		for _, allowed := range []wire.Limits[kind]{fromRank, fromChild, fromHub(4)} {
			if _, err := wire.Read(bytes.NewReader(header), allowed); !errors.Is(err, wire.ErrMalformed) {
				t.Errorf("%x: got %v", header, err)
			}
		}
	}
}

// Programs that were built with earlier releases send and expect these numbers.
func TestKindsKeepTheirNumbers(t *testing.T) {
	for i, k := range []kind{
		kindJoin, kindRecord, kindAbort, kindPeerLost, kindWelcome, kindRefusal, kindRecords, kindLeft, kindAck,
		kindWhoIsMissing, kindMissingSoFar, kindTimeout, kindMissing, kindRelay, kindFetch, kindResend, kindRound, kindQuery, kindAnswer,
	} {
		if int(k) != i+1 {
			t.Errorf("kind %d has become %d", i+1, k)
		}
	}
}

func FuzzMessages(f *testing.F) {
	f.Add(numberMessage(kindAbort, -3).Encode())
	f.Add(packRecords([][]byte{nil, []byte("x")}).Encode())
	f.Add(packRecords([][]byte{[]byte("only one")}).Encode())
	f.Add(packRecords([][]byte{nil, nil, nil}).Encode())
	f.Add(newMessage(kindRecords, []byte{0, 0, 0xff, 0xff}).Encode())
	f.Add(newMessage(kindMissing, []byte{0, 2}).Encode())
	f.Add(newMessage(kindFetch, []byte("gompi,1")).Encode())
	f.Add(newMessage(kindWelcome, []byte{1}).Encode())
	f.Add(newMessage(kindQuery, []byte{byte(Metrics)}).Encode())
	f.Add(newMessage(kindAnswer, []byte("\x00in Init")).Encode())
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, allowed := range []wire.Limits[kind]{fromRank, fromChild, fromHub(2)} {
			m, err := wire.Read(bytes.NewReader(input), allowed)
			if err != nil {
				continue
			}
			if records, err := unpackRecords(m.Body, 2); err == nil && !bytes.Equal(packRecords(records).Body, m.Body) {
				t.Errorf("unpacked %q", records)
			}
		}
	})
}
