package bootstrap

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// After the handshake, which carries the protocol version and the rank, each
// message is a kind byte, a big-endian 32-bit length and that many bytes.
// A new kind needs a constant here, and its limits in fromRank or fromHub.
type kind uint8

const (
	// From a rank.
	kindJoin   kind = iota + 1 // number: the job's size as the rank knows it
	kindRecord                 // the rank's record for this round
	kindAbort                  // number: the code
	kindBlame                  // number: the rank that is gone

	// From the hub.
	kindWelcome // empty, or one byte if metrics are wanted: answers kindJoin
	kindRefusal // text: answers kindJoin
	kindRecords // every rank's record, each after its 16-bit length
	kindLeft    // number: the rank that left; answers kindJoin or kindRecord
	kindTaken   // empty: answers kindAbort, kindBlame and kindGiveUp

	// Of ranks that are late.
	kindWho     // from a rank, empty: whom does the round wait for?
	kindLate    // a roll, or empty if another rank has been told: answers kindWho
	kindGiveUp  // from a rank, empty: its time is up, and so the round fails
	kindMissing // a roll: answers kindJoin or kindRecord after a kindGiveUp

	// Of relays.
	kindRelay  // from a rank, an Invitation: its children can fetch records there; no answer
	kindFetch  // the parent's Invitation: answers kindRecord in place of kindRecords
	kindResend // from a rank, empty: the parent has failed; answered by kindRecords
	kindRound  // from a rank to its parent, number: the round; answered by kindRecords

	// Of a launcher's questions.
	kindAsk    // from the hub, a Topic; the next about it comes only after the answer
	kindAnswer // from a rank, the Topic and then the answer, which is empty during start-up
)

const (
	hubID        = -1 // the hub's place in an auth.Hello
	purposeJoin  = 0
	purposeFetch = 1

	headerSize = 5
	numberSize = 8
	maxRecord  = 4 << 10
	maxRefusal = 256
)

var errProtocol = errors.New("malformed control message")

type message struct {
	kind kind
	body []byte
}

func numberMessage(k kind, n int) message {
	return message{k, binary.BigEndian.AppendUint64(nil, uint64(n))}
}

// number is the body of a message whose kind carries one.
func (m message) number() int { return int(int64(binary.BigEndian.Uint64(m.body))) }

func (m message) encode() []byte {
	b := append(make([]byte, 0, headerSize+len(m.body)), byte(m.kind))
	return append(binary.BigEndian.AppendUint32(b, uint32(len(m.body))), m.body...)
}

// limits gives the least and greatest length of a kind's body, or false for a
// kind that must not arrive.
type limits func(kind) (lo, hi int, ok bool)

func fromRank(k kind) (lo, hi int, ok bool) {
	switch k {
	case kindJoin, kindAbort, kindBlame:
		return numberSize, numberSize, true
	case kindRecord:
		return 0, maxRecord, true
	case kindWho, kindGiveUp, kindResend:
		return 0, 0, true
	case kindAnswer:
		return 1, 1 + maxAnswer, true
	case kindRelay:
		return 1, MaxInvitation, true
	}
	return 0, 0, false
}

func fromHub(size int) limits {
	return func(k kind) (lo, hi int, ok bool) {
		switch k {
		case kindWelcome:
			return 0, 1, true
		case kindAsk:
			return 1, 1, true
		case kindTaken:
			return 0, 0, true
		case kindRefusal:
			return 0, maxRefusal, true
		case kindRecords:
			return 2 * size, (2 + maxRecord) * size, true
		case kindFetch:
			return 1, MaxInvitation, true
		case kindLate:
			return 0, rollSize(size), true
		case kindMissing:
			return rollSize(size), rollSize(size), true
		case kindLeft:
			return numberSize, numberSize, true
		}
		return 0, 0, false
	}
}

// readMessage checks kind and length before it allocates the body.
func readMessage(r io.Reader, allowed limits) (message, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return message{}, err
	}
	k, n := kind(header[0]), int64(binary.BigEndian.Uint32(header[1:]))
	lo, hi, ok := allowed(k)
	if !ok {
		return message{}, fmt.Errorf("%w: unexpected kind %d", errProtocol, k)
	}
	if n < int64(lo) || n > int64(hi) {
		return message{}, fmt.Errorf("%w: kind %d has %d bytes, want %d to %d", errProtocol, k, n, lo, hi)
	}
	m := message{k, make([]byte, n)}
	_, err := io.ReadFull(r, m.body)
	return m, err
}

func packRecords(records [][]byte) message {
	var body []byte
	for _, r := range records {
		body = append(binary.BigEndian.AppendUint16(body, uint16(len(r))), r...)
	}
	return message{kindRecords, body}
}

func unpackRecords(body []byte, size int) ([][]byte, error) {
	records := make([][]byte, size)
	for rank := range records {
		if len(body) < 2 {
			return nil, fmt.Errorf("%w: no record of rank %d", errProtocol, rank)
		}
		end := 2 + int(binary.BigEndian.Uint16(body))
		if end > min(len(body), 2+maxRecord) {
			return nil, fmt.Errorf("%w: the record of rank %d is too long", errProtocol, rank)
		}
		records[rank], body = body[2:end:end], body[end:]
	}
	if len(body) > 0 {
		return nil, fmt.Errorf("%w: %d bytes after the last record", errProtocol, len(body))
	}
	return records, nil
}
