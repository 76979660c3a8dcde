package bench

import (
	"strings"
	"testing"
)

// Over TCP each rank's source has to go to the host, once.
func TestBytesToTheHostAreSummedOverRanks(t *testing.T) {
	const flags = " -transport tcp -sizes 1000 -batch 1ns"
	for _, command := range []string{"sendrecv", "pingpong", "allreduce -offload host"} {
		output := succeed(t, command+flags+" -memory host,device,pool -device emu -format json")
		rows := linesOf[traffic](t, output, `"to_host_bytes"`)
		if len(rows) != 3 || *rows[0].ToHost != 0 || *rows[1].ToHost != 2000 || *rows[2].ToHost != 2000 {
			t.Errorf("%s printed\n%s", command, output)
		}
	}
	if output := succeed(t, "sendrecv"+flags+" -format json"); strings.Contains(output, "to_host") {
		t.Errorf("a run without a device printed %s", output)
	}
}

func TestOnlyARunWithADeviceHasTheColumn(t *testing.T) {
	none := traffic{new(int64)}
	for with, without := range map[row]row{collectiveRow{traffic: none}: collectiveRow{}, messageRow{traffic: none}: messageRow{}} {
		if len(with.cells()) != len(without.cells())+1 {
			t.Errorf("the columns are %v with a device, and %v without", with.cells(), without.cells())
		}
	}
}
