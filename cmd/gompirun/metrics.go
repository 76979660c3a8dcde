package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/gompirun/gompi/internal/launch"
	"github.com/gompirun/gompi/internal/meter"
	"github.com/gompirun/gompi/internal/meter/prom"
)

// How long a client may take over its request, and then over the response.
const (
	requestWait  = 5 * time.Second
	responseWait = time.Minute
)

// parseMetricsAddr reads PORT, :PORT or HOST:PORT. Without a host it means loopback.
func parseMetricsAddr(text string) (string, error) {
	if !strings.Contains(text, ":") {
		text = ":" + text
	}
	host, port, err := net.SplitHostPort(text)
	number, badPort := strconv.ParseUint(port, 10, 16)
	if err != nil || badPort != nil {
		return "", errors.New("want a port from 0 to 65535, or HOST:PORT, such as 9464, 0.0.0.0:9464 or [::1]:9464")
	}
	return net.JoinHostPort(cmp.Or(host, "127.0.0.1"), strconv.FormatUint(number, 10)), nil
}

// export serves the job's metrics over HTTP. It is gompirun's launch.Exporter.
func export(l net.Listener, read func(context.Context) []launch.RankReading) {
	routes := http.NewServeMux()
	routes.Handle("GET /{$}", http.RedirectHandler("/metrics", http.StatusFound))
	routes.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		registry := prometheus.NewRegistry()
		registry.MustRegister(scrape(read(r.Context())))
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	})
	var conns atomic.Int32
	server := &http.Server{
		Handler: routes, ReadTimeout: requestWait, WriteTimeout: responseWait, MaxHeaderBytes: 16 << 10,
		ErrorLog: log.New(io.Discard, "", 0), // a client's mistakes do not belong in the job's output
		ConnState: func(c net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				conns.Add(-1)
			} else if state == http.StateNew && conns.Add(1) > launch.MaxScrapers {
				c.Close()
			}
		},
	}
	_ = server.Serve(l) // the job matters more than its metrics, and the scraper sees the loss
}

var rankUp = prometheus.NewDesc("gompi_rank_up", "1 if the rank is between Init and Close and has answered this scrape, else 0.", []string{"rank", "host"}, nil)

// A scrape is a Prometheus collector for one set of readings from all ranks.
type scrape []launch.RankReading

func (scrape) Describe(chan<- *prometheus.Desc) {}

func (s scrape) Collect(to chan<- prometheus.Metric) {
	for rank, r := range s {
		up := 0.0
		if r.Reading != nil {
			up = 1
			prom.NewRank(rank, func() *meter.Reading { return r.Reading }).Collect(to)
		}
		to <- prometheus.MustNewConstMetric(rankUp, prometheus.GaugeValue, up, strconv.Itoa(rank), strings.ToValidUTF8(r.Host, "?"))
	}
}
