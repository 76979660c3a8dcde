package main

import (
	"slices"
	"strings"
	"testing"
)

func TestIgnoredOptionsGiveOneWarning(t *testing.T) {
	t.Parallel()
	const show = `echo ${NO_SUCH_VARIABLE-unset} $A`
	for options, warning := range map[string]string{
		"-mca pml ob1 -mca btl ^openib": "-mca pml ob1, -mca btl ^openib",
		"-x NO_SUCH_VARIABLE":           "-x NO_SUCH_VARIABLE (not set)",
		"--report-bindings --prefix /opt --mca btl_tcp_if_include ib0 -genvlist PATH,NO_SUCH_VARIABLE": "--report-bindings, --prefix /opt, " +
			"--mca btl_tcp_if_include ib0 (set GOMPI_INTERFACES), -genvlist NO_SUCH_VARIABLE (not set)",
		"-mca mca_base_env_list TOKEN=secret;NO_SUCH_VARIABLE;": "-mca mca_base_env_list NO_SUCH_VARIABLE (not set)",
	} {
		script(t, 1, show, strings.Fields(options+" -mca mca_base_env_list A=1")...).ends(0).prints("unset 1").says("ignoring " + warning)
	}
}

func TestOptionsOfMPILaunchersThatPlaceRanks(t *testing.T) {
	t.Parallel()
	const refusal = ": gompirun cannot place ranks this way: use -H, -N, --map-by or --bind-to"
	checkPlacements(t, map[string]string{
		"-H a:2,b:2 -bynode p":                             "a=0,2 b=1,3",
		"-H a:2,b:2 -mca rmaps_base_mapping_policy node p": "a=0,2 b=1,3",
		"-H a:2,b:2 -pernode p":                            "a=0 b=1",
		"-H a,b -perhost 2 -c 3 p":                         "a=0-1 b=2",
		"-H a -mca plm_rsh_agent jump p":                   "jump:a=0",
		"-H a -mca plm_rsh_agent jump:rsh p":               "jump:a=0",
		"-H a -nolocal p":                                  "-nolocal" + refusal,
		"-H a --rank-by core p":                            `--rank-by "core"` + refusal,
		"-H a -mca rmaps seq p":                            `-mca "rmaps"` + refusal,
		"-H a -launcher fork p":                            `-launcher "fork": want ssh, rsh, slurm, pbs, lsf or sge`,
	})
	got := must(planned("-mca", "plm_rsh_args", "-p 12345", "-H", "a", "p")).Hosts[0].Command
	if want := slices.Concat([]string{"ssh", "-p", "12345"}, sshOptions, []string{"a"}); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
