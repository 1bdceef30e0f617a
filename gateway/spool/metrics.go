package spool

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/yurt-sandbox/yurt/internal/metrics"
)

var (
	auditBacklog = metrics.Gateway.NewGauge(prometheus.GaugeOpts{
		Name: "yurt_audit_backlog_bytes", Help: "Audit events on disk that the control plane has yet to collect.",
	})
	auditDropped = metrics.Gateway.NewCounter(prometheus.CounterOpts{
		Name: "yurt_audit_dropped_total", Help: "Audit events that the queue had no room for, or could not write.",
	})

	egressBytes = metrics.Gateway.NewCounterVec(prometheus.CounterOpts{
		Name: "yurt_egress_bytes_total", Help: "Bytes that guests have sent and received on connections that reached an origin.",
	}, []string{"direction"})
	sentBytes, receivedBytes = egressBytes.WithLabelValues("sent"), egressBytes.WithLabelValues("received")

	trafficBacklog = metrics.Gateway.NewGauge(prometheus.GaugeOpts{
		Name: "yurt_traffic_backlog_batches", Help: "Batches of traffic counts that the control plane has yet to collect.",
	})
	trafficFileErrors = metrics.Gateway.NewCounter(prometheus.CounterOpts{
		Name: "yurt_traffic_file_errors_total", Help: "Failures to write a batch of traffic counts to disk, or to read one back.",
	})
)
