package linktest

import (
	"sync"
	"testing"

	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/p2p/link"
)

// runGenerations tests a transport whose links can end while both ranks live.
func runGenerations(t *testing.T, provider func() link.Provider, useTLS bool) {
	for name, test := range map[string]func(t *testing.T, a, b *End){
		"either rank may dial again":              eitherDialsAgain,
		"both ranks may dial again at once":       bothDialAgain,
		"one rank may be a generation ahead":      oneIsAhead,
		"a replaced link can still be read":       replacedLinkIsReadable,
		"a dial shows that the peer has gone":     dialShowsPeerIsGone,
		"asking for an old generation is ignored": oldGenerationIsIgnored,
	} {
		t.Run(name, func(t *testing.T) {
			a, b := Connected(t, TwoRanks(t, useTLS), provider())
			test(t, a, b)
		})
	}
}

// expectLink checks that both ends have the link of a generation, and have been told of no other.
func expectLink(t *testing.T, a, b *End, g link.Generation) {
	t.Helper()
	if a.Generation != g || b.Generation != g {
		t.Fatalf("the ranks have generations %d and %d, want %d", a.Generation, b.Generation, g)
	}
	exchangeGreetings(t, a, b)
	if len(a.rank.events)+len(b.rank.events) > 0 {
		t.Errorf("the ranks have got another event after generation %d", g)
	}
}

func eitherDialsAgain(t *testing.T, a, b *End) {
	for g := link.Generation(1); g <= 2; g++ {
		b.WriteAll(t, []byte("left in the old link"))
		if err := a.CloseLink(); err != nil {
			t.Fatal(err)
		}
		a.Connect(t, g)
		b.Accept(t)
		expectLink(t, a, b, g)
		a, b = b, a
	}
}

func bothDialAgain(t *testing.T, a, b *End) {
	for g := link.Generation(1); g <= 5; g++ {
		var dialling sync.WaitGroup
		dialling.Go(func() { a.Connect(t, g) })
		dialling.Go(func() { b.Connect(t, g) })
		dialling.Wait()
		expectLink(t, a, b, g)
	}
}

func oneIsAhead(t *testing.T, a, b *End) {
	for g := link.Generation(2); g <= 4; g += 2 {
		var dialling sync.WaitGroup
		for e, asks := range map[*End]link.Generation{a: g, b: g - 1} {
			dialling.Go(func() {
				// The earlier generation may be made first.
				for e.Connect(t, asks); e.Generation < g && !t.Failed(); {
					e.Accept(t)
				}
			})
		}
		dialling.Wait()
		if a.Generation != g || b.Generation != g {
			t.Fatalf("the ranks have generations %d and %d, want %d", a.Generation, b.Generation, g)
		}
		exchangeGreetings(t, a, b)
		a, b = b, a
	}
}

func replacedLinkIsReadable(t *testing.T, a, b *End) {
	a.WriteAll(t, []byte("last words"))
	a.AwaitDelivery(t)
	a.Connect(t, 1)
	b.expect(t, []byte("last words"))
	b.Accept(t)
	expectLink(t, a, b, 1)
}

func dialShowsPeerIsGone(t *testing.T, a, b *End) {
	b.rank.StopListening()
	if err := b.Close(); err != nil {
		t.Fatal(err)
	}
	if err := a.Dial(1); !netauth.PeerIsGone(err) || a.Generation != 1 {
		t.Errorf("generation %d gave the error %v", a.Generation, err)
	}
}

func oldGenerationIsIgnored(t *testing.T, a, b *End) {
	a.Connect(t, 2)
	b.Accept(t)
	if l, err := b.Transport.Connect(b.rank.peer, 1); l != nil || err != nil {
		t.Fatalf("an old generation gave %v, %v", l, err)
	}
	expectLink(t, a, b, 2)
}
