package controlplane

import (
	"strings"
	"testing"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
)

func TestAHistorysPeriods(t *testing.T) {
	at := func(text string) time.Time { return Must(time.Parse(time.RFC3339, text))(t) }
	now := at("2024-03-03T10:30:00Z")
	for want, query := range map[string]api.UsageQuery{
		"03-01 00:00, 03-02 00:00, 03-03 00:00, 03-03 10:30": {},
		"03-01 00:00, 03-03 10:30":                           {Until: at("9999-12-31T23:59:59Z"), Step: api.UsageByMonth},
		"02-01 00:00, 03-01 00:00":                           {Until: at("2024-03-01T00:00:00Z"), Step: api.UsageByMonth},
		"01-31 12:00, 02-01 00:00, 03-01 00:00, 03-03 10:30": {Since: at("2024-01-31T12:00:00Z"), Step: api.UsageByMonth},
		"02-28 18:00, 02-29 00:00, 03-01 00:00, 03-01 01:00": {Since: at("2024-02-29T00:00:00+05:30"), Until: at("2024-03-01T00:00:01Z")},
		"03-03 09:00, 03-03 10:00, 03-03 10:30":              {Since: at("2024-03-03T09:59:59Z"), Until: at("2024-03-03T10:01:00Z"), Step: api.UsageByHour},
		"03-04 00:00":                                        {Since: at("2024-03-04T00:00:00Z")},

		"since must be before until":                                                  {Since: now, Until: now},
		"since and until must be in the years 1970 to 9999":                           {Since: at("0002-01-01T00:00:00Z")},
		"that is over 10000 periods of one hour; ask for a longer step, or less time": {Since: now.Add(-api.MaxPeriods * time.Hour), Step: api.UsageByHour},
	} {
		bounds, err := periodBounds(query, now)
		if err != nil {
			Contains(t, "the refusal", err.Error(), want)
			continue
		}
		var got []string
		for _, bound := range bounds {
			got = append(got, bound.Format("01-02 15:04"))
		}
		Equal(t, "the bounds", strings.Join(got, ", "), want)
	}
	longest := api.UsageQuery{Since: now.Add((1 - api.MaxPeriods) * time.Hour), Step: api.UsageByHour}
	Equal(t, "the most periods", len(Must(periodBounds(longest, now))(t))-1, api.MaxPeriods)
}
