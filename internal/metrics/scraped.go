package metrics

import "github.com/prometheus/client_golang/prometheus"

// Gauge describes a figure that is read at each scrape, and is absent when there is none to give.
type Gauge struct{ desc *prometheus.Desc }

// NewGauge is for use with OnScrape.
func NewGauge(name, help string, labels ...string) Gauge {
	return Gauge{prometheus.NewDesc(name, help, labels, nil)}
}

// Report gives one of a Gauge's values.
type Report func(gauge Gauge, value float64, labels ...string)

// OnScrape has each scrape call read.
func (s Service) OnScrape(read func(Report)) { s.Registry.MustRegister(scraped(read)) }

type scraped func(Report)

// Describe names nothing, since what is reported comes and goes.
func (scraped) Describe(chan<- *prometheus.Desc) {}

func (read scraped) Collect(into chan<- prometheus.Metric) {
	read(func(gauge Gauge, value float64, labels ...string) {
		// Only a label that is not UTF-8 is refused.
		if metric, err := prometheus.NewConstMetric(gauge.desc, prometheus.GaugeValue, value, labels...); err == nil {
			into <- metric
		}
	})
}

// Flag is a condition as a gauge's value.
func Flag(set bool) float64 {
	if set {
		return 1
	}
	return 0
}
