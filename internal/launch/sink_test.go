package launch

import (
	"bytes"
	"os"
	"testing"
	"testing/synctest"
	"time"
)

// twoSources shares a sink between sources tagged "a:" and "b:".
func twoSources() (a, b *source, out *bytes.Buffer) {
	s, out := newSink(nil), new(bytes.Buffer)
	return &source{sink: s, file: out, tag: "a:"}, &source{sink: s, file: out, tag: "b:"}, out
}

func TestOthersWaitForAnOpenLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b, out := twoSources()
		a.write([]byte("one\ntw"))
		go b.write([]byte("other\n"))
		time.Sleep(lineHold / 2)
		a.write([]byte("o\n"))
		synctest.Wait()
		if got, want := out.String(), "a:one\na:two\nb:other\n"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestALineHoldsOthersUpOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b, out := twoSources()
		start := time.Now()
		for range 3 {
			a.write([]byte("."))
			b.write([]byte("x\n"))
		}
		if got, want := out.String(), "a:.\nb:x\na:.\nb:x\na:.\nb:x\n"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		if waited := time.Since(start); waited != lineHold {
			t.Errorf("waited %v on the fake clock, want %v", waited, lineHold)
		}
	})
}

// The write end stays open, as if a process outside the job had been given it.
func TestStreamStopsWithoutEndOfFile(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	const text = "one\ntwo"
	if _, err := w.WriteString(text); err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	s := &pipeCopier{pipe: r, prompts: true, to: &source{sink: newSink(nil), file: &out}}
	s.stop()
	s.copy()
	if out.String() != text {
		t.Errorf("got %q, want %q", &out, text)
	}
}
