package web

import (
	"context"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/internal/telemetry"
	"github.com/fetchagent/fetchagent/probe"
)

func TestReadingsAreShownAndTheUnknownIsNot(t *testing.T) {
	m := demoMachine(t)
	source := func(ctx context.Context) (*Overview, error) {
		v, err := m.overview(ctx)
		v.device(smallCard).Live = &telemetry.Live{
			Utilization: new(0.0), UsedMemory: new(int64(3 << 30)), Celsius: new(83.0), Watts: new(70.5), ClockMHz: new(1410.0), Throttle: new(probe.Heat),
			Processes: []telemetry.Process{{PID: 42, Name: new("<b>llm")}},
		}
		return v, err
	}
	contains(t, get(t, source, "/"), "0% load", "3072 MB in use", "83 °C", "71 W", "slowed by heat", "Also used by &lt;b&gt;llm (process 42)")
	contains(t, get(t, source, "/status.json"), `"utilization": 0,`, `"utilization": null`, `"power_watts": 70.5`)
	metrics, device := get(t, source, "/metrics"), `{device="`+smallCard+`"`
	contains(t, metrics, "device_utilization_ratio"+device+"} 0\n", "device_clock_hertz"+device+"} 1.41e+09", "device_throttled"+device+`,reason="heat"} 1`)
	if strings.Count(metrics, "device_temperature_celsius{") != 1 || strings.Contains(metrics, "power_limit_watts{") {
		t.Errorf("what is unknown has a series:\n%s", metrics)
	}
}
