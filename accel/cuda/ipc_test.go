package cuda

import (
	"bufio"
	"bytes"
	"encoding/hex"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/gompirun/gompi/internal/offload/driver"
)

const importerVariable = "GOMPI_TEST_IMPORTER"

// The driver carves small allocations out of one larger mapping, and shares all of it. Each
// must still be imported at its own address, also when it takes the place of a freed one
// while its neighbours keep the mapping open.
func TestSmallAllocationsAreImportedApart(t *testing.T) {
	r := newFixture(t)
	const blocks, size = 6, 1000
	if os.Getenv(importerVariable) != "" {
		serveImports(r, size)
		return
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env, child.Stderr = append(os.Environ(), importerVariable+"=1"), os.Stderr
	requests, err := child.StdinPipe()
	r.must(err)
	output, err := child.StdoutPipe()
	r.must(err)
	r.must(child.Start())
	replies := bufio.NewScanner(output)
	ask := func(verb string, slot, value int, h driver.Handle) {
		fmt.Fprintln(requests, verb, slot, value, hex.EncodeToString(h[:]))
		for replies.Scan() {
			if replies.Text() == "done" {
				return
			}
			t.Log(replies.Text())
		}
		t.Fatalf("the importer failed at: %s %d %d", verb, slot, value)
	}

	var live [blocks]driver.Allocation
	for round := range 10 * blocks {
		slot := round % blocks
		if round >= blocks {
			ask("release", slot, round-blocks, driver.Handle{})
			r.must(r.device.Release(live[slot]))
		}
		live[slot], err = r.device.Alloc(driver.DeviceMemory, size)
		r.must(err)
		r.must(r.stream.Upload(live[slot].Addr, bytes.Repeat([]byte{byte(round)}, size)))
		h, err := r.device.Export(live[slot])
		r.must(err)
		ask("import", slot, round, h)
	}
	for slot, b := range live {
		ask("release", slot, 9*blocks+slot, driver.Handle{})
		r.must(r.device.Release(b))
	}
	r.must(requests.Close())
	r.must(child.Wait())
}

// serveImports checks that an allocation holds its value, after importing and before releasing it.
func serveImports(r fixture, size int) {
	imported := map[int]driver.Allocation{}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var verb string
		var slot int
		var value byte
		var h []byte
		_, err := fmt.Sscanf(lines.Text(), "%s %d %d %x", &verb, &slot, &value, &h)
		r.must(err)
		if verb == "import" {
			imported[slot], err = r.device.Import(driver.Handle(h), size)
			r.must(err)
		}
		if got := r.download(imported[slot].Addr, size); bytes.Count(got, []byte{value}) != size {
			r.tb.Fatalf("allocation %d starts with %d, want all %d", slot, got[0], value)
		}
		if verb == "release" {
			r.must(r.device.Release(imported[slot]))
		}
		fmt.Println("done")
	}
}
