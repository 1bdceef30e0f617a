package e2e_test

import (
	"fmt"
	"os"
	"runtime"
	"testing"
	"text/tabwriter"

	"github.com/yurt-sandbox/yurt/driver/vmm"
	"github.com/yurt-sandbox/yurt/internal/bench"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func printMachine(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	fmt.Printf("\nOn %s, with %d cores of %s\n", Hypervisor(), runtime.NumCPU(), vmm.CPUInfo("model name"))
}

func printTimes(b *testing.B, times bench.Times, works ...bench.Work) {
	printMachine(b)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "\tsamples\tp50 ms\tp90 ms\tp99 ms")
	for _, row := range times.Rows(works...) {
		fmt.Fprintf(table, "%s\t%d\t%.1f\t%.1f\t%.1f\n", row.Work, row.Samples, row.P50MS, row.P90MS, row.P99MS)
	}
	Check(b, table.Flush())
}

// A ratio that misses its target is shown, and fails nothing: these are not tests.
type ratio struct {
	name, target string
	value        float64
	met          bool
}

func atMost(limit float64, name string, value float64) ratio {
	return ratio{name, fmt.Sprint("at most ", limit), value, value <= limit}
}

func atLeast(limit float64, name string, value float64) ratio {
	return ratio{name, fmt.Sprint("at least ", limit), value, value >= limit}
}

func printRatios(ratios ...ratio) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	for _, r := range ratios {
		fmt.Fprintf(table, "%s\t%.2f\t%s\t%s\n", r.name, r.value, r.target, map[bool]string{true: "met", false: "NOT MET"}[r.met])
	}
	fmt.Println()
	_ = table.Flush()
}
