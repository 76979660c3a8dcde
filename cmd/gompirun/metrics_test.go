package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/launch"
)

func TestMetricsAreOnLoopbackUnlessAHostIsGiven(t *testing.T) {
	for text, want := range map[string]string{
		"9464": "127.0.0.1:9464", ":9464": "127.0.0.1:9464", "00": "127.0.0.1:0",
		"0.0.0.0:80": "0.0.0.0:80", "[::1]:80": "[::1]:80", "head:80": "head:80",
	} {
		if got, err := parseMetricsAddr(text); got != want || err != nil {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
}

// serving starts ranks that run pauseBeforeBarrier on two hosts, and returns the address of their
// metrics.
func serving(t *testing.T, actions string) (j *job, addr string) {
	j = across(t, "a,b", "-n", fmt.Sprint(len(actions)), "--metrics-addr", "0", self, "role", "pause", actions).merged()
	for range len(actions) + 1 {
		if m := regexp.MustCompile(`^gompirun: metrics are at http://(127\.0\.0\.1:\d+)/metrics\n`).FindStringSubmatch(j.readUntil("\n")); m != nil {
			addr = m[1]
		}
	}
	t.Cleanup(func() { _ = j.Process.Kill(); _ = j.Wait() })
	if addr == "" {
		t.Fatal("no address was printed")
	}
	return j, addr
}

// get returns the body at a URL, or else the error's text.
func get(t *testing.T, url string) string {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: hangTimeout}
	response, err := client.Do(must(http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)))
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	return string(must(io.ReadAll(response.Body)))
}

// answers waits until the body at a URL has matches of all the patterns, and returns it.
func answers(t *testing.T, url string, patterns ...string) (body string) {
	t.Helper()
	for _, p := range patterns {
		want := regexp.MustCompile("(?m)" + p)
		eventually(t, url+" has "+p, func() bool {
			if !want.MatchString(body) {
				body = get(t, url)
			}
			return want.MatchString(body)
		})
	}
	return body
}

func TestMetricsOfAJobOnTwoHosts(t *testing.T) {
	t.Parallel()
	_, addr := serving(t, "zrcs")
	body := answers(t, "http://"+addr+"/metrics",
		`^gompi_rank_up{host="b",rank="2"} 0$`, `^gompi_rank_up{host="b",rank="3"} 0$`,
		`^gompi_rank_up{host="a",rank="0"} 1$`, `^gompi_rank_up{host="a",rank="1"} 1$`,
		`^gompi_collective_calls_total{algorithm="\w+",collective="allreduce",rank="0"} 1$`,
		`^gompi_collective_bytes_total{algorithm="\w+",collective="allreduce",rank="1"} 400$`,
		`^gompi_collective_duration_seconds_bucket{.*rank="1",le="16.777216"} 1$`,
		`^gompi_device_pool_used_bytes{device="emu:0",rank="1"} 0$`,
		`^gompi_wait_seconds_total{rank="1"} [1-9][0-9.]*$`)
	if n := strings.Count(body, `rank="2"`); n != 1 {
		t.Errorf("a rank that has closed has %d samples", n)
	}
}

func TestIdleScrapersAreLimited(t *testing.T) {
	t.Parallel()
	j, addr := serving(t, "zz")
	var conns []net.Conn
	for range launch.MaxScrapers + 1 {
		conns = append(conns, must(net.Dial("tcp", addr)))
	}
	// One that was let in would answer its request.
	last := conns[launch.MaxScrapers]
	check(last.SetDeadline(time.Now().Add(hangTimeout)))
	_, _ = io.WriteString(last, "GET /metrics HTTP/1.0\r\n\r\n")
	if n, err := last.Read(make([]byte, 1)); n != 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("one connection too many read %d bytes, %v", n, err)
	}
	for _, c := range conns {
		c.Close()
	}
	answers(t, "http://"+addr+"/", `^gompi_rank_up{host="b",rank="1"} 1$`)
	check(j.Process.Signal(syscall.SIGTERM))
	j.ends(128 + 15).prints("gompirun: job ended by signal 15 (SIGTERM)")
}

func TestATakenMetricsPortStartsNothing(t *testing.T) {
	t.Parallel()
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	defer l.Close()
	script(t, 1, "echo started", "--metrics-addr", l.Addr().String()).ends(1).prints().mentions("cannot serve metrics", "address already in use")
}

func TestPrometheus(t *testing.T) {
	if os.Getenv("GOMPI_TEST_PROMETHEUS") != "1" {
		t.Skip("set GOMPI_TEST_PROMETHEUS=1, with prometheus and promtool in PATH")
	}
	_, addr := serving(t, "zb")
	lint := command(t, "promtool", "check", "metrics")
	lint.Stdin = strings.NewReader(answers(t, "http://"+addr+"/metrics", `^gompi_rank_up{host="b",rank="1"} 1$`, "^gompi_device_"))
	lint.ends(0).says("").prints()

	free := must(net.Listen("tcp", "127.0.0.1:0"))
	free.Close()
	config := writeFile(t, "prometheus.yml", "scrape_configs: [{job_name: gompi, scrape_interval: 2s, static_configs: [{targets: ['"+addr+"']}]}]", 0o600)
	server := command(t, "prometheus", "--config.file", config, "--storage.tsdb.path", t.TempDir(), "--web.listen-address", free.Addr().String())
	check(server.Start())
	defer func() { _ = server.Process.Kill(); _ = server.Wait() }()
	for query, want := range map[string]string{
		"up":                                `,"1"\]`,
		"sum(gompi_rank_up)":                `,"2"\]`,
		"sum(gompi_collective_bytes_total)": `,"800"\]`,
		"count(histogram_quantile(0.5, gompi_collective_duration_seconds_bucket) > 0)": `,"2"\]`,
		"bottomk(1, gompi_wait_seconds_total)":                                         `"rank":"0"`,
	} {
		answers(t, "http://"+free.Addr().String()+"/api/v1/query?query="+url.QueryEscape(query), want)
	}
}
