package pmi

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

const greeting = "cmd=response_to_init rc=0 pmi_version=1 pmi_subversion=1\n" +
	"cmd=maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=1024\n" +
	"cmd=my_kvsname rc=0 kvsname=kvs_7\n"

// scripted returns a descriptor like an inherited one, on which these replies are waiting,
// and the launcher's end.
func scripted(t *testing.T, replies string) (int, *os.File) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		t.Fatal(err)
	}
	launcher := os.NewFile(uintptr(fds[1]), "launcher")
	t.Cleanup(func() {
		launcher.Close()
		unix.Close(fds[0])
	})
	if _, err := launcher.WriteString(replies); err != nil {
		t.Fatal(err)
	}
	return fds[0], launcher
}

func open(t *testing.T, replies string) (*Client, *os.File) {
	fd, launcher := scripted(t, greeting+replies)
	c, err := Open(t.Context(), fd)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c, launcher
}

func TestLongTextsTravelInPiecesThatSlurmTakes(t *testing.T) {
	for _, size := range []int{0, 510, 511, 1020, 2000} {
		text := strings.Repeat("[::1]:80,+.", 200)[:size]
		pieces := max((size+509)/510, 1)
		c, launcher := open(t, strings.Repeat("cmd=put_result rc=0\n", pieces))
		if err := c.Put(t.Context(), "k", text); err != nil {
			t.Fatal(err)
		}
		requests := bufio.NewScanner(launcher)
		for i := -strings.Count(greeting, "\n"); i < pieces && requests.Scan(); i++ {
			if _, value, isPut := strings.Cut(requests.Text(), fmt.Sprintf("key=k-%d value=", i)); isPut {
				fmt.Fprintf(launcher, "cmd=get_result rc=0 msg=success value=%s\n", value)
				if len(value) >= 512 {
					t.Errorf("a value of %d bytes", len(value))
				}
			}
		}
		if got, err := c.Get(t.Context(), "k"); got != text || err != nil {
			t.Errorf("%d bytes came back as %d, %v", size, len(got), err)
		}
	}
}

func TestBadGreetings(t *testing.T) {
	for want, replies := range map[string]string{
		`version "2" of PMI, and gompi version 1`: "cmd=response_to_init rc=-1 pmi_version=2\n",
		`refused with code "-1"`:                  "cmd=response_to_init rc=-1\n",
		"want response_to_init":                   "HTTP/1.1 400 Bad Request\n",
		"a line of over 4096 bytes":               strings.Repeat("x", maxLine),
		`limited to "8" bytes`:                    strings.Replace(greeting, "1024", "8", 1),
		"name has 257 bytes":                      strings.Replace(greeting, "kvs_7", strings.Repeat("k", 257), 1),
	} {
		fd, _ := scripted(t, replies)
		if _, err := Open(t.Context(), fd); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestBadValues(t *testing.T) {
	for _, replies := range []string{
		"cmd=get_result rc=1\n", "cmd=get_result value=hidden\n", strings.Repeat("cmd=get_result value=+hidden\n", maxPieces),
	} {
		c, _ := open(t, replies)
		if text, err := c.Get(t.Context(), "k"); err == nil || strings.Contains(err.Error(), "hidden") {
			t.Errorf("got %q, %v", text, err)
		}
	}
	c, _ := open(t, "cmd=put_result rc=1\n")
	for _, text := range []string{"hidden word", "hidden\ncmd=abort", "hidden"} {
		if err := c.Put(t.Context(), "k", text); err == nil || strings.Contains(err.Error(), "hidden") {
			t.Errorf("putting %q: %v", text, err)
		}
	}
}

func TestABarrierEndsWithItsReplyOrItsContext(t *testing.T) {
	c, _ := open(t, "cmd=barrier_out tag=0\n") // as Hydra words it
	if err := c.Barrier(t.Context()); err != nil {
		t.Error(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	go cancel()
	if err := c.Barrier(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestADescriptorIsUsedOnce(t *testing.T) {
	fd, _ := scripted(t, greeting)
	c, err := Open(t.Context(), fd)
	if err != nil || c.Job() != "kvs_7" {
		t.Fatal(c, err)
	}
	c.Close()
	for _, fd := range []int{fd, 1 << 20} {
		if _, err := Open(t.Context(), fd); err == nil || !strings.Contains(err.Error(), "calls Init once") {
			t.Errorf("descriptor %d: %v", fd, err)
		}
	}
}

func FuzzReply(f *testing.F) {
	for line := range strings.Lines(greeting + "cmd=maxes rc=1\ncmd=maxes vallen_max=-1 = ==\ncmd=maxes") {
		f.Add([]byte(line))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		r, err := readReply(bufio.NewReaderSize(bytes.NewReader(input), maxLine), "maxes")
		if err != nil {
			return
		}
		for key, value := range r {
			if strings.ContainsAny(value, " \n") || !bytes.Contains(input[:min(len(input), maxLine)], []byte(key+"="+value)) {
				t.Errorf("read %q=%q", key, value)
			}
		}
		if n, err := r.pieceSize(); err == nil && (n < 1 || n >= maxPiece) {
			t.Errorf("pieces of %d bytes", n)
		}
	})
}
