package linktest

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// Run tests a transport against the contract. It calls provider anew for each pair of ranks.
func Run(t *testing.T, provider func() link.Provider, useTLS bool) {
	t.Run("both ranks may connect at once", func(t *testing.T) {
		for range 10 {
			bothConnect(t, TwoRanks(t, useTLS), provider())
		}
	})
	t.Run("a connection wakes the peer", func(t *testing.T) { connectionWakes(t, TwoRanks(t, useTLS), provider()) })
	for name, test := range map[string]func(t *testing.T, a, b *End){
		"bytes arrive in order":                         bytesArriveInOrder,
		"what is written arrives without further calls": writtenBytesArrive,
		"what is delivered before Close arrives":        closeDelivers,
		"Close loses no more than is undelivered":       closeLosesOnlyUndelivered,
		"a rank sleeps only when nothing is waiting":    sleepsOnlyWhenIdle,
		"records are a part of the stream":              recordsAreInTheStream,
		"exchanges are a part of the stream":            exchangesAreInTheStream,
	} {
		t.Run(name, func(t *testing.T) {
			a, b := Connected(t, TwoRanks(t, useTLS), provider())
			test(t, a, b)
		})
	}
	// A link whose end cannot be detected is never dialled again.
	if provider().Traits().DetectsClose {
		runGenerations(t, provider, useTLS)
	}
}

var pattern = sync.OnceValue(func() []byte {
	b := make([]byte, 16<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
})

// WriteAll writes data as heads and bodies of random lengths, and sleeps whenever the link is full.
func (e *End) WriteAll(t testing.TB, data []byte) {
	for len(data) > 0 && !t.Failed() {
		end := 1 + rand.IntN(min(len(data), 200_000))
		cut := rand.IntN(min(end, 100) + 1)
		n, err := e.Write(data[:cut], data[cut:end])
		if err != nil {
			t.Error(err)
		}
		data = data[n:]
		if n == 0 && err == nil {
			e.Watch(true)
			e.sleep(t)
		}
	}
}

// ReadAll reads size bytes into pairs of buffers of random lengths, and sleeps before every read.
func (e *End) ReadAll(t testing.TB, size int) ([]byte, error) {
	data := make([]byte, size)
	for done := 0; done < size && !t.Failed(); {
		e.Watch(false)
		e.sleep(t)
		end := done + 1 + rand.IntN(min(size-done, 50_000))
		cut := done + rand.IntN(end-done+1)
		n, err := e.Read(data[done:cut], data[cut:end])
		done += n
		if err != nil {
			return data[:done], err
		}
	}
	return data, nil
}

func (e *End) expect(t testing.TB, want []byte) {
	t.Helper()
	if got, err := e.ReadAll(t, len(want)); !bytes.Equal(got, want) || err != nil {
		t.Errorf("got %d of %d bytes, which are equal: %t, and the error %v", len(got), len(want), bytes.Equal(got, want), err)
	}
}

// Fill writes until the link takes no more, and returns what it has taken.
func (e *End) Fill(t testing.TB) []byte {
	const step = 50_000
	for taken := 0; taken+step < len(pattern()); {
		n := must(e.Write(nil, pattern()[taken:taken+step]))(t)
		if n == 0 {
			return pattern()[:taken]
		}
		taken += n
	}
	t.Fatal("the link takes any number of bytes that nobody reads")
	return nil
}

// exchangeGreetings checks that two ends belong to the same link.
func exchangeGreetings(t *testing.T, a, b *End) {
	if t.Failed() {
		t.FailNow()
	}
	a.WriteAll(t, []byte("there"))
	b.WriteAll(t, []byte("back"))
	b.expect(t, []byte("there"))
	a.expect(t, []byte("back"))
}

func bothConnect(t *testing.T, ranks [2]*Rank, p link.Provider) {
	a, b := ranks[0].Open(t, p), ranks[1].Open(t, p)
	if !a.Transport.Reaches(1) || !b.Transport.Reaches(0) {
		t.Fatal("the ranks do not reach each other")
	}
	var connecting sync.WaitGroup
	connecting.Go(func() { a.Connect(t, 0) })
	connecting.Go(func() { b.Connect(t, 0) })
	connecting.Wait()
	exchangeGreetings(t, a, b)
	if len(ranks[0].events)+len(ranks[1].events) > 0 {
		t.Error("the ranks have got a second link")
	}
}

func connectionWakes(t *testing.T, ranks [2]*Rank, p link.Provider) {
	a, b := ranks[0].Open(t, p), ranks[1].Open(t, p)
	a.Transport.Watch()
	b.Connect(t, 0)
	a.sleep(t)
	a.Accept(t)
	exchangeGreetings(t, a, b)
}

func bytesArriveInOrder(t *testing.T, a, b *End) {
	if n, err := b.Read(make([]byte, 1), nil); n != 0 || err != nil {
		t.Fatalf("an empty link gave %d, %v", n, err)
	}
	want := pattern()[:6<<20]
	var writing sync.WaitGroup
	writing.Go(func() { a.WriteAll(t, want) })
	b.expect(t, want)
	writing.Wait()
}

func writtenBytesArrive(t *testing.T, a, b *End) { b.expect(t, a.Fill(t)) }

// AwaitDelivery waits until the link has no undelivered bytes.
func (e *End) AwaitDelivery(t testing.TB) {
	for start := time.Now(); e.Undelivered() > 0; time.Sleep(200 * time.Microsecond) {
		if time.Since(start) >= hangLimit {
			t.Errorf("%d bytes remain undelivered", e.Undelivered())
			return
		}
	}
}

func closeDelivers(t *testing.T, a, b *End) {
	want := a.Fill(t)
	var closing sync.WaitGroup
	closing.Go(func() {
		a.AwaitDelivery(t)
		if err := a.Close(); err != nil {
			t.Error(err)
		}
	})
	if !b.traits.DetectsClose {
		closing.Wait()
	}
	b.expect(t, want)
	closing.Wait()
	if b.traits.DetectsClose {
		if got, err := b.ReadAll(t, 1); len(got) > 0 || !errors.Is(err, io.EOF) {
			t.Errorf("after the end of the stream, the link gave %v, %v", got, err)
		}
	}
}

func closeLosesOnlyUndelivered(t *testing.T, a, b *End) {
	b.WriteAll(t, []byte("unread")) // closing a socket with unread bytes discards what it has not sent
	a.Watch(false)
	a.sleep(t)
	written := a.Fill(t)
	sure := max(len(written)-a.Undelivered(), 0)
	if err := a.Close(); err != nil {
		t.Fatal(err)
	}
	b.expect(t, written[:sure])
}

func sleepsOnlyWhenIdle(t *testing.T, a, b *End) {
	a.WriteAll(t, []byte("one"))
	a.WriteAll(t, []byte("two"))
	for _, want := range []byte("onetwo") {
		b.expect(t, []byte{want}) // the rest may now be in the link's own buffers
	}
	if n, err := b.Read(make([]byte, 1), nil); n != 0 || err != nil {
		t.Fatalf("with all read, the link gave %d, %v", n, err)
	}
	// Wake-ups for what has been read already may end the first few sleeps.
	for range 4 {
		b.Watch(false)
		woken := b.rank.Poller.Sleep(backoff.For(time.Millisecond))
		b.Transport.Unwatch()
		if !woken {
			return
		}
	}
	t.Error("an idle link ends every sleep")
}
