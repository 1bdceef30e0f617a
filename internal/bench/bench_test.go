package bench

import (
	"slices"
	"testing"
	"time"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestPercentilesAreByNearestRank(t *testing.T) {
	var samples Samples
	for ms := 20; ms > 0; ms-- {
		samples = append(samples, time.Duration(ms)*time.Millisecond)
	}
	rows := Times{Upload: samples, Fork: samples[:1]}.Rows(Wake, Fork, Upload)
	Equal(t, "how many rows there are", len(rows), 2)
	Equal(t, "the row of one sample", rows[0], Row{Work: Fork, Samples: 1, P50MS: 20, P90MS: 20, P99MS: 20})
	Equal(t, "the row of a transfer", rows[1], Row{Work: Upload, Samples: 20, P50MS: 10, P90MS: 18, P99MS: 20, MiBPerSecond: 3200})
}

func TestATransferCountsOnlyIfItComesBackAsSent(t *testing.T) {
	whole := Payload()
	changed := slices.Clone(whole)
	changed[len(changed)/2]++
	for name, parts := range map[string][][]byte{
		"whole": {whole[:100], whole[100:]}, "short": {whole[1:]}, "cut": {whole[:len(whole)-1]}, "long": {whole, {0}}, "changed": {changed},
	} {
		var received Receiver
		for _, part := range parts {
			Must(received.Write(part))(t)
		}
		Equal(t, "whether a "+name+" one passes", received.Whole() == nil, name == "whole")
	}
}
