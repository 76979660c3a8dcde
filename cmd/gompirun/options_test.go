package main

import (
	"strings"
	"testing"
)

func TestUsageErrors(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"":                                   "no program",
		"-n 2":                               "no program",
		"echo -n 2":                          "with -n, before the program",
		"-n":                                 "needs an argument",
		"-n 0 echo":                          "from 1 to 65536",
		"-np -1 echo":                        "from 1 to 65536",
		"-n 2x echo":                         "from 1 to 65536",
		"-n 65537 echo":                      "from 1 to 65536",
		"-n 2 --frobnicate echo":             "frobnicate",
		"-n 2 --bind-to socket echo":         "want core or none",
		"-N 0 echo":                          "from 1 to 65536",
		"-n 1 --map-by core echo":            "want slot, node, seq or ppr:N:node",
		"-n 1 --stage=no echo":               "takes no argument",
		"-n 1 -genv A":                       "needs a name and a value",
		"-n 1 -x =a echo":                    "has no name",
		"-n 1 --grace 0 echo":                "a millisecond or more",
		"-n 1 -mca pml":                      "needs a name and a value",
		"-n 1 --timeout 0 echo":              "a millisecond or more",
		"-n 1 --timeout -5s echo":            "a millisecond or more",
		"-n 1 --timeout= echo":               "a millisecond or more",
		"-n 1 --timeout echo hi":             "such as 500ms",
		"-n 1 --metrics-addr 65536 echo":     "want a port",
		"-n 1 --metrics-addr localhost echo": "want a port",
		"-n 1 --metrics-addr ::1:80 echo":    "[::1]:9464",
		"-n 1 --metrics-addr= echo":          "want a port",
		"-n 1 -wdir= echo":                   "empty",
		"-n 1 --rsh= echo":                   "want a command",
		"-n 1 --rsh=' echo":                  "not closed",
		"-n 1 echo :":                        `no program after ":"`,
		"-n 1 echo a : b":                    "put -- before the program",
		"--dry-run -H -oProxyCommand=x echo": "starts with a dash",
		"--dry-run -H a,,b echo":             "a host name is missing",
		"--dry-run -H a -f b echo":           "not both",
		"-f /no/such/file echo":              "/no/such/file",
		"-f /dev/zero echo":                  "/dev/zero: a hostfile has at most 4 MiB",
	} {
		got := gompirun(t, strings.Fields(args)...).ends(2).prints().stderr.String()
		if !strings.Contains(got, want) || strings.Count(got, "\n") != 1 {
			t.Errorf("%q: got %q, want one line with %q", args, got, want)
		}
	}
}

func TestHelpAndVersion(t *testing.T) {
	t.Parallel()
	for _, option := range []string{"-h", "--help"} {
		lines := sortedLines(&gompirun(t, option).ends(0).says("").stdout)
		if len(lines) < 5 || len(lines) > 23 {
			t.Errorf("%s prints %d lines", option, len(lines))
		}
		for _, line := range lines {
			if len(line) > 79 {
				t.Errorf("too wide: %s", line)
			}
		}
	}
	if got := gompirun(t, "--version").ends(0).stdout.String(); !strings.HasPrefix(got, "gompirun ") {
		t.Errorf("--version prints %q", got)
	}
}

func TestSpellings(t *testing.T) {
	t.Parallel()
	for _, options := range []string{"-np 2", "--np=2", "-n 2 --bind-to none", "-n 2 --"} {
		gompirun(t, append(strings.Fields(options), "echo", "x")...).ends(0).prints("x", "x")
	}
}
