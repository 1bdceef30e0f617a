// Package monitortest reads a service's metrics as Prometheus would.
package monitortest

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/yurt-sandbox/yurt/internal/testenv"
)

// Scrape has the families by name.
type Scrape map[string]*dto.MetricFamily

// Get scrapes a URL.
func Get(url string) (Scrape, error) {
	response, err := (&http.Client{Timeout: testenv.Patience}).Get(url)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", url, response.Status)
	}
	parser := expfmt.NewTextParser(model.LegacyValidation)
	return parser.TextToMetricFamilies(response.Body)
}

// Lint is that of `promtool check metrics`.
func (s Scrape) Lint() ([]promlint.Problem, error) {
	return promlint.NewWithMetricFamilies(slices.Collect(maps.Values(s))).Lint()
}

var (
	matcher = regexp.MustCompile(`(\w+)="([^"]*)"`)
	part    = regexp.MustCompile(`_(bucket|count|sum)$`)
)

// Family gives the name of the histogram that a series is part of, or else its own.
func Family(series string) string { return part.ReplaceAllString(series, "") }

// Sum adds up the series that match a selector, such as name_count{label="value"}.
func (s Scrape) Sum(selector string) (sum float64) {
	name, labels, _ := strings.Cut(selector, "{")
	for _, metric := range s[Family(name)].GetMetric() {
		switch {
		case !matches(metric, labels):
		case strings.HasSuffix(name, "_count"):
			sum += float64(metric.GetHistogram().GetSampleCount())
		default:
			sum += metric.GetCounter().GetValue() + metric.GetGauge().GetValue() + metric.GetHistogram().GetSampleSum()
		}
	}
	return sum
}

func matches(metric *dto.Metric, labels string) bool {
	for _, want := range matcher.FindAllStringSubmatch(labels, -1) {
		if !slices.ContainsFunc(metric.GetLabel(), func(l *dto.LabelPair) bool { return l.GetName() == want[1] && l.GetValue() == want[2] }) {
			return false
		}
	}
	return true
}

// AwaitPositive waits for a scrape in which each selector's sum is above zero.
func AwaitPositive(t testing.TB, url string, selectors ...string) {
	t.Helper()
	testenv.Eventually(t, func() error {
		scrape, err := Get(url)
		for _, selector := range selectors {
			if err == nil && scrape.Sum(selector) <= 0 {
				err = fmt.Errorf("%s is %v at %s", selector, scrape.Sum(selector), url)
			}
		}
		return err
	})
}
