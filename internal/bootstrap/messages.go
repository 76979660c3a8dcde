package bootstrap

import (
	"encoding/binary"
	"fmt"

	"github.com/gompirun/gompi/internal/wire"
)

// A kind identifies a message between a rank and the hub. Package wire frames the messages; the
// handshake before them has carried the protocol version and the rank. The comments below give each
// kind's body.
//
// Programs built with earlier releases use these numbers, so add a new kind at the end, and give
// its limits in fromRank or fromHub.
type kind uint8

const (
	// From a rank.
	kindJoin     kind = iota + 1 // number: the job's size as the rank knows it
	kindRecord                   // the rank's record for this round
	kindAbort                    // number: the code
	kindPeerLost                 // number: the rank that is gone

	// From the hub.
	kindWelcome // empty, or one byte if metrics are wanted: answers kindJoin
	kindRefusal // text: answers kindJoin
	kindRecords // every rank's record, each after its 16-bit length
	kindLeft    // number: the rank that left; answers kindJoin or kindRecord
	kindAck     // empty: answers kindAbort, kindPeerLost and kindTimeout

	// About ranks that a round is waiting for.
	kindWhoIsMissing // from a rank, empty: asks which ranks are missing
	kindMissingSoFar // a missing set, or empty if another rank has been told: answers kindWhoIsMissing
	kindTimeout      // from a rank, empty: its deadline has passed, so the round fails
	kindMissing      // a missing set: answers kindJoin or kindRecord after any rank's kindTimeout

	// About relays.
	kindRelay  // from a rank, a Contact: its children can fetch records there; no answer
	kindFetch  // the parent's Contact: answers kindRecord in place of kindRecords
	kindResend // from a rank, empty: the parent has failed; answered by kindRecords
	kindRound  // from a rank to its parent, number: the round; answered by kindRecords

	// About the launcher's queries.
	kindQuery  // from the hub, a Topic; not repeated for that topic until it is answered
	kindAnswer // from a rank, the Topic and then the answer, which is empty during start-up
)

const (
	hubID        = -1 // stands for the hub in a netauth.Hello
	purposeJoin  = 0
	purposeFetch = 1
	purposeTrace = 2

	numberSize = 8
	maxRecord  = 4 << 10
	maxRefusal = 256
)

type message = wire.Message[kind]

func newMessage(k kind, body []byte) message { return message{Kind: k, Body: body} }

func numberMessage(k kind, n int) message {
	return newMessage(k, binary.BigEndian.AppendUint64(nil, uint64(n)))
}

// numberIn returns the number in the body of a message that numberMessage made.
func numberIn(m message) int { return int(int64(binary.BigEndian.Uint64(m.Body))) }

// fromRank gives the limits on the messages that the hub accepts.
func fromRank(k kind) (lo, hi int, ok bool) {
	switch k {
	case kindJoin, kindAbort, kindPeerLost:
		return numberSize, numberSize, true
	case kindRecord:
		return 0, maxRecord, true
	case kindWhoIsMissing, kindTimeout, kindResend:
		return 0, 0, true
	case kindAnswer:
		return 1, 1 + maxAnswer, true
	case kindRelay:
		return 1, MaxContact, true
	}
	return 0, 0, false
}

// fromHub returns the limits on the messages that a rank accepts in a job of the given size.
func fromHub(size int) wire.Limits[kind] {
	return func(k kind) (lo, hi int, ok bool) {
		switch k {
		case kindWelcome:
			return 0, 1, true
		case kindQuery:
			return 1, 1, true
		case kindAck:
			return 0, 0, true
		case kindRefusal:
			return 0, maxRefusal, true
		case kindRecords:
			return 2 * size, (2 + maxRecord) * size, true
		case kindFetch:
			return 1, MaxContact, true
		case kindMissingSoFar:
			return 0, missingSetSize(size), true
		case kindMissing:
			return missingSetSize(size), missingSetSize(size), true
		case kindLeft:
			return numberSize, numberSize, true
		}
		return 0, 0, false
	}
}

func packRecords(records [][]byte) message {
	var body []byte
	for _, r := range records {
		body = append(binary.BigEndian.AppendUint16(body, uint16(len(r))), r...)
	}
	return newMessage(kindRecords, body)
}

func unpackRecords(body []byte, size int) ([][]byte, error) {
	records := make([][]byte, size)
	for rank := range records {
		if len(body) < 2 {
			return nil, fmt.Errorf("%w: no record of rank %d", wire.ErrMalformed, rank)
		}
		end := 2 + int(binary.BigEndian.Uint16(body))
		if end > min(len(body), 2+maxRecord) {
			return nil, fmt.Errorf("%w: the record of rank %d is too long", wire.ErrMalformed, rank)
		}
		records[rank], body = body[2:end:end], body[end:]
	}
	if len(body) > 0 {
		return nil, fmt.Errorf("%w: %d bytes after the last record", wire.ErrMalformed, len(body))
	}
	return records, nil
}
