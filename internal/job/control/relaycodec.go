package control

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"time"
)

// An encoded question is its wait (8 bytes), its request as package wire encodes it, and for each rank the difference
// from the one before as a varint. Half of the largest job takes 96 KiB at most, in any order.

func (q question) encode() []byte {
	b := append(binary.BigEndian.AppendUint64(nil, uint64(q.wait)), q.request.encode()...)
	last := 0
	for _, rank := range q.ranks {
		b, last = binary.AppendVarint(b, int64(rank-last)), rank
	}
	return b
}

// decodeQuestion undoes encode in a job of some size. It reports whether a relay may ask that question.
func decodeQuestion(b []byte, size int) (q question, ok bool) {
	if len(b) < 8 {
		return q, false
	}
	q.wait = time.Duration(binary.BigEndian.Uint64(b))
	r := bytes.NewReader(b[8:])
	var err error
	if q.request, err = readMessage(r); err != nil || !q.request.kind.canBeRelayed() {
		return q, false
	}
	for rank := int64(0); r.Len() > 0; {
		step, err := binary.ReadVarint(r)
		rank += step
		if err != nil || rank < 0 || rank >= int64(size) || len(q.ranks) == size {
			return q, false
		}
		q.ranks = append(q.ranks, int(rank))
	}
	return q, len(q.ranks) > 0
}

// Most ranks reply the same. So encoded replies are a byte for each rank, and then the different replies as package
// wire encodes them. The byte is the number of the rank's reply, from 1, or else 0 for noReply.

// encodeReplies puts noReply in place of the replies that do not fit in a body.
func encodeReplies(replies []message) []byte {
	b := make([]byte, len(replies))
	var different []message
	for position, reply := range replies {
		if reply.kind == noReply {
			continue
		}
		i := slices.IndexFunc(different, reply.equal)
		if i < 0 {
			encoded := reply.encode()
			if len(different) == math.MaxUint8 || len(b)+len(encoded) > maxBody {
				continue
			}
			i, different, b = len(different), append(different, reply), append(b, encoded...)
		}
		b[position] = byte(i + 1)
	}
	return b
}

// decodeReplies undoes encodeReplies for a number of ranks, and reports whether b is well formed.
func decodeReplies(b []byte, ranks int) (replies []message, ok bool) {
	if len(b) < ranks {
		return nil, false
	}
	different := []message{{kind: noReply}}
	for r := bytes.NewReader(b[ranks:]); r.Len() > 0; {
		reply, err := readMessage(r)
		if err != nil || len(different) > math.MaxUint8 {
			return nil, false
		}
		different = append(different, reply)
	}
	replies = make([]message, ranks)
	for position, i := range b[:ranks] {
		if int(i) >= len(different) {
			return nil, false
		}
		replies[position] = different[i]
	}
	return replies, true
}
