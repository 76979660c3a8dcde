package mux

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"testing"
	"testing/synctest"
	"time"
)

const timeout = time.Minute

// A link joins two sessions. Time in these tests is synctest's.
type link struct {
	opener, acceptor *Session
	accepted         chan *Stream
	wire             net.Conn
}

func withLink(t *testing.T, test func(t *testing.T, l link)) {
	synctest.Test(t, func(t *testing.T) {
		a, b := net.Pipe()
		l := link{accepted: make(chan *Stream, 8), wire: a}
		l.opener = New(a, a, timeout, nil)
		l.acceptor = New(b, b, timeout, func(_ uint32, s *Stream) { l.accepted <- s })
		defer a.Close()
		defer b.Close()
		test(t, l)
	})
}

func TestAnUnreadStreamHoldsUpNothingElse(t *testing.T) {
	withLink(t, func(t *testing.T, l link) {
		data := make([]byte, 5*window+17)
		_, _ = rand.NewChaCha8([32]byte{}).Read(data)
		finished := make(chan *Stream, 2)
		for range 2 {
			s := l.opener.Open(0)
			go func() {
				_, _ = s.Write(data)
				s.Close()
				finished <- s
			}()
		}
		stalled, flowing := <-l.accepted, <-l.accepted
		for i, s := range []*Stream{flowing, stalled} {
			if got, err := io.ReadAll(s); err != nil || !bytes.Equal(got, data) {
				t.Fatalf("got %d bytes, %v", len(got), err)
			}
			time.Sleep(10 * timeout)
			if len(finished) != i+1 || l.opener.Err() != nil || l.acceptor.Err() != nil {
				t.Fatalf("%d writers have finished; errors %v, %v", len(finished), l.opener.Err(), l.acceptor.Err())
			}
		}
	})
}

func TestClosingAStreamReleasesItsWriter(t *testing.T) {
	withLink(t, func(t *testing.T, l link) {
		s := l.opener.Open(0)
		go func() { (<-l.accepted).Close() }()
		if _, err := s.Write(make([]byte, 2*window)); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("got %v", err)
		}
	})
}

func TestACutStreamKeepsItsDataAndIsNotComplete(t *testing.T) {
	withLink(t, func(t *testing.T, l link) {
		_, _ = l.opener.Open(0).Write([]byte("so far"))
		synctest.Wait()
		l.wire.Close()
		<-l.acceptor.Done()
		if got, err := io.ReadAll(<-l.accepted); string(got) != "so far" || !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("got %q, %v", got, err)
		}
		if _, err := l.acceptor.Open(0).Read(make([]byte, 1)); err == nil {
			t.Error("a stream of a session that has ended can be read")
		}
	})
}

func TestSilenceEndsASession(t *testing.T) {
	withLink(t, func(t *testing.T, l link) {
		time.Sleep(3 * timeout)
		l.opener.Close()
		start := time.Now()
		<-l.acceptor.Done()
		if took := time.Since(start); !errors.Is(l.acceptor.Err(), ErrTimeout) || (took-timeout).Abs() > timeout/heartbeatsPerTimeout {
			t.Errorf("got %v after %v", l.acceptor.Err(), took)
		}
	})
}

// feed gives a session these bytes, and returns its error and its streams.
func feed(data []byte) (streams []*Stream, err error) {
	s := New(bytes.NewReader(data), io.Discard, timeout, func(_ uint32, s *Stream) { streams = append(streams, s) })
	<-s.Done()
	return streams, s.Err()
}

func malformed() map[string][]byte {
	open := func() []byte { return header{kindOpen, 1, 0}.append(nil) }
	flood := open()
	for range window/maxPayload + 1 {
		flood = append(header{kindData, 1, maxPayload}.append(flood), make([]byte, maxPayload)...)
	}
	return map[string][]byte{
		"text":              []byte("Last login: today\n"),
		"a huge frame":      header{kindData, 1, 1 << 31}.append(open()),
		"a second opening":  append(open(), open()...),
		"unearned credit":   header{kindCredit, 1, 1}.append(open()),
		"a flooded window":  flood,
		"an unknown number": header{kindOpen, 9, 0}.append(nil),
	}
}

func TestMalformedFrames(t *testing.T) {
	for name, data := range malformed() {
		if _, err := feed(data); !errors.Is(err, errProtocol) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func FuzzFrames(f *testing.F) {
	for _, data := range malformed() {
		f.Add(data[:min(len(data), 64)])
	}
	f.Add(header{kindClose, 1, 0}.append(append(header{kindData, 1, 2}.append(header{kindOpen, 1, 7}.append(nil)), "hi"...)))
	f.Fuzz(func(t *testing.T, data []byte) {
		streams, err := feed(data)
		if !errors.Is(err, errProtocol) && !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Fatalf("got %v", err)
		}
		for _, s := range streams {
			if got, _ := io.ReadAll(s); len(got) > min(window, len(data)) {
				t.Fatalf("a stream holds %d bytes", len(got))
			}
		}
	})
}
