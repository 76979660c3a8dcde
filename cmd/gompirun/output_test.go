package main

import (
	"bufio"
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestLinesStayWhole(t *testing.T) {
	j := role(t, 3, "lines")
	j.Stderr = j.Stdout // one pipe for both
	var want []string
	for _, n := range lineLengths {
		want = append(want, strings.Repeat("a", n), strings.Repeat("b", n), strings.Repeat("c", n))
	}
	j.ends(0).prints(want...)
}

func TestSlowLinesStayWhole(t *testing.T) {
	t.Parallel()
	script(t, 3, `printf "<$GOMPI_RANK"; sleep 0.$((4 - GOMPI_RANK)); echo "$GOMPI_RANK>"`).ends(0).prints("<00>", "<11>", "<22>")
}

func TestTagOutput(t *testing.T) {
	t.Parallel()
	j := script(t, 2, `printf 'a\n\nb'; echo e$GOMPI_RANK >&2`, "--tag-output").ends(0)
	j.prints("[0] a", "[0] ", "[0] b", "[1] a", "[1] ", "[1] b")
	if got := sortedLines(&j.stderr); !slices.Equal(got, []string{"[0] e0", "[1] e1"}) {
		t.Errorf("standard error is %q", got)
	}
}

func TestUnfinishedLinesStayApart(t *testing.T) {
	t.Parallel()
	script(t, 3, "printf end$GOMPI_RANK").ends(0).prints("end0", "end1", "end2")
	got := script(t, 1, "printf oops >&2; exit 1").ends(1).stderr.String()
	if !strings.HasPrefix(got, "oops\ngompirun: rank 0") {
		t.Errorf("standard error is %q", got)
	}
}

func TestBinaryDataPassesThrough(t *testing.T) {
	data := make([]byte, 10<<20) // with a run of zeros longer than any line
	_, _ = rand.NewChaCha8([32]byte{}).Read(data[:1<<20])
	j := gompirun(t, "-n", "3", "cat")
	j.Stdin = bytes.NewReader(data)
	if got := j.ends(0).stdout.Bytes(); !bytes.Equal(got, data) {
		t.Errorf("%d bytes went in, and %d different ones came out", len(data), len(got))
	}
}

func TestNothingIsLostToALateReader(t *testing.T) {
	t.Parallel()
	// Together the ranks write more than one pipe holds, but each fits its own.
	j := script(t, 16, "echo $$ >&3; yes 123456789 | head -n 1500; kill -9 $$")
	r, w, err := os.Pipe()
	check(err)
	defer r.Close()
	j.ExtraFiles = []*os.File{w}
	j.start()
	w.Close()
	output := j.live
	j.live = bufio.NewReader(r)
	for _, pid := range j.readPIDs(16) {
		eventually(t, "the ranks are gone", func() bool { return gone(pid) })
	}
	j.live = output
	j.ends(128 + 9).prints(slices.Repeat([]string{"123456789"}, 16*1500)...)
}

func TestClosedOutputEndsTheJobInSilence(t *testing.T) {
	t.Parallel()
	j := script(t, 3, "while :; do echo $$; done").start()
	pids := j.readPIDs(1)
	j.liveFile.Close()
	j.ends(128 + 13).says("")
	expectGone(t, pids)
}

func TestInputGoesToRankZero(t *testing.T) {
	t.Parallel()
	file := must(os.Open(writeFile(t, "input", "one\ntwo\n", 0o600)))
	defer file.Close()
	for _, input := range []io.Reader{strings.NewReader("one\ntwo\n"), file} {
		j := script(t, 3, "cat; echo end", "--tag-output")
		j.Stdin = input
		j.ends(0).prints("[0] one", "[0] two", "[0] end", "[1] end", "[2] end")
	}
}

func TestUnreadInputIsLeftAlone(t *testing.T) {
	t.Parallel()
	j := command(t, "sh", "-c", `while read word; do "$0" -n 2 echo $word; done`, launcher)
	j.Stdin = strings.NewReader("a\nb\n")
	j.ends(0).prints("a", "a", "b", "b")
}

func TestPromptShows(t *testing.T) {
	t.Parallel()
	j := script(t, 2, `[ $GOMPI_RANK = 1 ] || { printf 'name? '; read name; echo "hello $name"; }`)
	input := must(j.StdinPipe())
	j.start().readUntil("name? ")
	must(io.WriteString(input, "Ada\n"))
	j.ends(0).prints("hello Ada")
}
