package p2p

import (
	"bytes"
	"errors"
	"math"
	"reflect"
	"testing"

	"github.com/gompirun/gompi/internal/offload"
)

func frame(h header, body ...byte) []byte {
	return append(bytes.Clone(h.encode(new([loanHeader]byte))), body...)
}

func TestAHeaderSurvivesEncoding(t *testing.T) {
	l := loan{kind: deviceLoan, lease: 7, number: 8, ref: offload.Ref{Handle: [64]byte{9, 63: 10}, ID: 11, Size: 12, Offset: 13}}
	for size, h := range map[int]header{
		shortHeader: {kind: eager, credit: math.MaxUint32, envelope: envelope{context: math.MaxUint64, tag: math.MinInt64, size: maxSize}},
		longHeader:  {kind: eager, envelope: envelope{metadata: [MetadataSize]byte{MetadataSize - 1: 1}}},
		loanHeader:  {kind: rts, envelope: envelope{id: 5, flags: fromDevice}, loan: &l},
	} {
		b := frame(h)
		var got header
		var gotLoan loan
		if n, err := got.decode(b[:len(b)-1], &gotLoan); n != 0 || err != nil {
			t.Errorf("a part of a header gives %d, %v", n, err)
		}
		n, err := got.decode(b, &gotLoan)
		if h.loan != nil && gotLoan == l {
			h.loan = &gotLoan
		}
		if n != size || err != nil || !reflect.DeepEqual(got, h) {
			t.Errorf("%+v became %+v, of %d bytes, with the error %v", h, got, n, err)
		}
	}
}

// The receiver of these has sent the message 1 of 100 KiB, and has a receive of 8 bytes for the tag 0.
var (
	announce  = frame(header{kind: rts, envelope: envelope{id: 1, size: 12}})
	malformed = map[string][]byte{
		"no marker":                    make([]byte, shortHeader),
		"an unknown kind":              frame(header{kind: 77}),
		"a size beyond all":            frame(header{kind: rts, envelope: envelope{id: 1, size: -1}}),
		"more than the credit":         frame(header{kind: eager, envelope: envelope{size: 1 << 40}}),
		"credit that was not spent":    frame(header{kind: creditReturn, credit: 1 << 31}),
		"an RTS without an identifier": frame(header{kind: rts}),
		"a lent message without loan":  frame(header{kind: lentEager, envelope: envelope{id: 1}}),
		"a CTS for too much":           frame(header{kind: cts, envelope: envelope{id: 1, context: 1 << 30, size: 1 << 30}}),
		"a CTS beyond the end":         frame(header{kind: cts, envelope: envelope{id: 1, context: 10, tag: 9, size: 2}}),
		"a CTS before the start":       frame(header{kind: cts, envelope: envelope{id: 1, context: 10, tag: -1, size: 2}}),
		"an RTS that carries too much": frame(header{kind: rts, envelope: envelope{id: 1, flags: carries, size: maxCarried + 1}}),
		"a CTS that carries something": frame(header{kind: cts, envelope: envelope{id: 1, flags: carries}}),
		"a long data frame":            frame(header{kind: data, envelope: envelope{size: 1 << 30}}),
		"more data than was asked for": append(bytes.Clone(announce), frame(header{kind: data, envelope: envelope{id: 1, size: 12}}, content[:12]...)...),
		"a piece that may not be lent": append(bytes.Clone(announce), frame(header{kind: lentPiece, envelope: envelope{id: 1, size: 8}, loan: new(loan)})...),
		"the return of no piece":       frame(header{kind: returnPiece, envelope: envelope{id: 1}}),
	}
)

// feed has input arrive at a rank, and then the end of the link. It returns the error of a receive that no
// frame can match.
func feed(t *testing.T, input []byte) error {
	j := newJob(t, options{size: largeJob})
	room := make([]byte, 16)
	r, never, s := j.recv(0, offload.BytesView(room[:8])), j.recv(math.MinInt64+77, space(0)), send(j.in, 0, 0, source(100<<10))
	j.fabric.InjectAndClose(0, 1, input)
	j.fabric.FailDials(0, 1, errTest)
	eventually(t, "the requests to end with their link", func() bool { j.to.Progress(); return r.Done() && never.Done() && s.Done() })
	if !bytes.Equal(room[8:], make([]byte, 8)) {
		t.Error("a receive wrote past its buffer")
	}
	j.checkReleased()
	return never.Err
}

func TestAMalformedFrameFailsItsPeer(t *testing.T) {
	for name, input := range malformed {
		if err := feed(t, input); !errors.Is(err, errProtocol) {
			t.Errorf("%s gives the error %v", name, err)
		}
	}
}

func TestAPeerThatFloodsTheUnexpectedQueueFailsAtBothEnds(t *testing.T) {
	j := newPair(t, remote)
	j.to.lock()
	j.to.peer(0).unexpected = maxUnexpected
	j.to.mu.Unlock()
	r, unused := j.recv(1, space(1)), recv(j.from.Context(1), 1, 0, space(1))
	s := j.send(0, source(long))
	j.finish(errFlood, r)
	j.finish(errReset, s, unused)
}

func FuzzFrames(f *testing.F) {
	for _, input := range malformed {
		f.Add(input)
	}
	outside := &loan{kind: hostLoan, number: 1, ref: offload.Ref{ID: 1 << 62, Size: 1 << 20}}
	for _, h := range []header{
		{kind: eager, envelope: envelope{size: 3}}, {kind: rts, envelope: envelope{id: 1, size: 9}}, {kind: rts, envelope: envelope{id: 1, size: 9, flags: fromDevice}},
		{kind: rts, envelope: envelope{id: 1, size: 9}, loan: outside}, {kind: lentEager, envelope: envelope{id: 1, size: 9}, loan: outside},
		{kind: rts, envelope: envelope{id: 1, size: 9}, loan: &loan{kind: deviceLoan}}, {kind: cts, envelope: envelope{id: 1, context: 9, size: 9}},
		{kind: cts, envelope: envelope{id: 1}}, {kind: retract, envelope: envelope{id: 1}}, {kind: retracted, envelope: envelope{id: 1}},
		{kind: contextClosed}, {kind: contextLost}, {kind: fin},
	} {
		f.Add(append(frame(h), frame(header{kind: data, envelope: envelope{id: 1, size: 8}}, content[:8]...)...))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		_ = feed(t, input) // any error will do
	})
}
