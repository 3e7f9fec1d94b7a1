// Package metrics gives silt's measurements to Prometheus, over HTTP or in a file.
package metrics

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/silt/silt/internal/base/observe"
)

// Registry adds up the measurements of one process.
type Registry struct {
	own      *prometheus.Registry
	counters map[string]*prometheus.CounterVec
	gauges   map[string]*prometheus.GaugeVec
	commits  *prometheus.HistogramVec
	lags     *lags
}

var labels = []string{"resource", "table"}

// New returns one that has no series yet.
func New() *Registry {
	r := &Registry{own: prometheus.NewRegistry(), counters: map[string]*prometheus.CounterVec{}, gauges: map[string]*prometheus.GaugeVec{}}
	counter := func(name, help string, more ...string) {
		r.counters[name] = prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, append(more, labels...))
		r.own.MustRegister(r.counters[name])
	}
	gauge := func(name, help string) {
		r.gauges[name] = prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
		r.own.MustRegister(r.gauges[name])
	}
	counter(observe.Rows, "Rows inserted or updated.")
	counter(observe.DeletedRows, "Rows deleted.")
	counter(observe.Rejects, "Bad rows and files that were set aside.")
	counter(observe.Loads, "Loads that have ended, by outcome.", "outcome")
	counter(observe.Conflicts, "Races for a commit that another writer has won.")
	counter(observe.StoreRequests, "Requests to stores, retries included.", "operation")
	counter(observe.StoreRetries, "Requests to stores that were sent again.")
	gauge(observe.LastSuccess, "When the resource last succeeded, even if it found nothing.")
	gauge(observe.LagRecords, "Records that the source has and the table lacks.")
	gauge(observe.RetainedWAL, "Bytes of log that the database keeps for the replication slot.")
	r.commits = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: observe.CommitSeconds, Help: "Time from a load's last row to the end of its commit.", Buckets: prometheus.ExponentialBuckets(0.01, 3, 12),
	}, labels)
	r.lags = &lags{
		desc:     prometheus.NewDesc(observe.LagSeconds, "Age of the last moment of which the table has all changes.", labels, nil),
		complete: map[[2]string]time.Time{},
	}
	r.own.MustRegister(r.commits, r.lags)
	return r
}

// Add takes one measurement.
func (r *Registry) Add(m observe.Metric) {
	resource, table := strings.ToValidUTF8(m.Resource, "?"), strings.ToValidUTF8(m.Table, "?")
	switch kind := m.Outcome + m.Operation; {
	case m.Name == observe.CommitSeconds:
		r.commits.WithLabelValues(resource, table).Observe(m.Value)
	case m.Name == observe.LagSeconds:
		r.lags.set(resource, table, m.Value)
	case m.Name == observe.LastSuccess && m.Value == 0:
		// Not knowing of a success must not wipe out one that this process has seen.
		r.gauges[m.Name].WithLabelValues(resource, table).Add(0)
	case r.gauges[m.Name] != nil:
		r.gauges[m.Name].WithLabelValues(resource, table).Set(m.Value)
	case kind != "":
		r.counters[m.Name].WithLabelValues(kind, resource, table).Add(max(m.Value, 0))
	default:
		r.counters[m.Name].WithLabelValues(resource, table).Add(max(m.Value, 0))
	}
}

// Handler serves /metrics, with those of the process too, and /healthz.
func (r *Registry) Handler() http.Handler {
	process := prometheus.NewRegistry()
	process.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collectors.NewGoCollector())
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(prometheus.Gatherers{r.own, process}, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	return mux
}

// WriteFile replaces a file atomically. It leaves out the process's metrics, which would clash with the node exporter's own.
// A run that has not come as far as any resource leaves the file alone, so that its last successes go on ageing.
func (r *Registry) WriteFile(path string) error {
	if families, err := r.own.Gather(); len(families) == 0 {
		return err
	}
	return prometheus.WriteToTextfile(path, r.own)
}

// lags go on growing between two reports, so that a stream which is stuck shows it.
type lags struct {
	desc     *prometheus.Desc
	lock     sync.Mutex
	complete map[[2]string]time.Time
}

func (l *lags) set(resource, table string, seconds float64) {
	l.lock.Lock()
	defer l.lock.Unlock()
	l.complete[[2]string{resource, table}] = time.Now().Add(-time.Duration(seconds * float64(time.Second)))
}

func (l *lags) Describe(out chan<- *prometheus.Desc) { out <- l.desc }

func (l *lags) Collect(out chan<- prometheus.Metric) {
	l.lock.Lock()
	defer l.lock.Unlock()
	for series, at := range l.complete {
		out <- prometheus.MustNewConstMetric(l.desc, prometheus.GaugeValue, time.Since(at).Seconds(), series[:]...)
	}
}
