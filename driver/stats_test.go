package driver

import (
	"fmt"
	"testing"
	"time"

	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestAnIdleVMIsSampledLessOftenUntilItWorks(t *testing.T) {
	var pause time.Duration
	var seconds []float64
	for _, percent := range []float64{0, 0, 1, 0, 4, 0, 5, 90, 0} {
		pause = nextSample(pause, 2*time.Second, percent)
		seconds = append(seconds, pause.Seconds())
	}
	Equal(t, "the pauses", fmt.Sprint(seconds), "[2 4 8 16 30 30 2 2 4]")
	Equal(t, "the pause when Nomad asks for a long one", nextSample(time.Minute, time.Minute, 0), time.Minute)
}
